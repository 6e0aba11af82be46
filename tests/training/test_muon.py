import copy

import pytest
import torch

from pipeline.training.muon import Muon, orthogonalize_matrix


def apply_gradients(optimizer, weights, gradients):
    for gradient in gradients:
        for weight in weights:
            weight.grad = gradient.reshape(weight.shape).clone()
        optimizer.step()


def create_weight(*shape):
    return torch.nn.Parameter(torch.randn(shape, generator=torch.Generator().manual_seed(1)))


GRADIENTS = torch.randn(4, 8, 18, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("matrix", [GRADIENTS[0], GRADIENTS[1].T * 1e3], ids=["wide", "tall"])
def test_orthogonalization_keeps_singular_vectors_and_equalizes_values(matrix):
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    projected = left.T @ orthogonalize_matrix(matrix) @ right.T
    assert torch.allclose(projected, projected.diag().diag(), atol=1e-4)
    assert 0.65 < projected.diag().min() <= projected.diag().max() < 1.21


@pytest.mark.parametrize("shape", [(8, 18), (8, 2, 3, 3)], ids=["linear", "convolution"])
def test_updates_match_torch_muon_on_flattened_weight(shape):
    weight = create_weight(*shape)
    initial = weight.detach().flatten(1).clone()
    reference = torch.nn.Parameter(initial.clone())
    apply_gradients(Muon([{"params": [weight], "orthogonal": True}], 0.1, weight_decay=0.2), [weight], GRADIENTS)
    expected = torch.optim.Muon([reference], 0.1, weight_decay=0.2, adjust_lr_fn="match_rms_adamw")
    apply_gradients(expected, [reference], GRADIENTS)
    assert (weight.flatten(1) - reference).norm() < 0.03 * (reference - initial).norm()  # torch computes in bfloat16


def test_other_groups_get_adamw_updates():
    weight = create_weight(8, 18)
    reference = create_weight(8, 18)
    apply_gradients(Muon([weight], 0.1), [weight], GRADIENTS)
    apply_gradients(torch.optim.AdamW([reference], 0.1), [reference], GRADIENTS)
    assert torch.equal(weight, reference)


def test_restored_optimizer_continues_exactly():
    weight = create_weight(8, 18)
    optimizer = Muon([{"params": [weight], "orthogonal": True}], 0.1)
    apply_gradients(optimizer, [weight], GRADIENTS[:2])
    restored_weight = copy.deepcopy(weight)
    restored = Muon([{"params": [restored_weight], "orthogonal": True}], 0.1)
    restored.load_state_dict(copy.deepcopy(optimizer.state_dict()))
    apply_gradients(optimizer, [weight], GRADIENTS[2:])
    apply_gradients(restored, [restored_weight], GRADIENTS[2:])
    assert torch.equal(weight, restored_weight)
