import pytest
import torch

from pipeline.models.context import network


@pytest.mark.parametrize("stroke_count", [1, 3, 1100])
def test_group_attention_reaches_window_and_margin(stroke_count):
    torch.manual_seed(0)
    states = torch.randn(stroke_count, 8, requires_grad=True)
    network.GroupAttention(8, 0)(states, 50 * torch.randn(stroke_count, 2))[0].sum().backward()
    reached = states.grad.abs().sum(1).nonzero().flatten()
    assert reached.tolist() == list(range(min(stroke_count, network.WINDOW_SIZE + network.WINDOW_MARGIN)))
