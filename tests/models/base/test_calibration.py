import polars as pl
import pytest
import torch

from pipeline.evaluation.metrics import compute_calibration_error
from pipeline.models.base.calibration import apply_temperature, fit_temperature


def test_temperature_corrects_overconfidence():
    torch.manual_seed(0)
    logits = torch.randn(4000, 5) * 2
    labels = torch.multinomial(logits.softmax(1), 1)[:, 0]
    overconfident = (logits * 3).softmax(1)
    temperature = fit_temperature([(overconfident, labels)])
    assert temperature == pytest.approx(3, rel=0.1)

    def compute_error(probabilities):
        top = probabilities.max(1)
        return compute_calibration_error(pl.DataFrame({"probability": top.values, "correct": top.indices == labels}))

    assert compute_error(overconfident) > 0.15
    assert compute_error(apply_temperature(overconfident, temperature)) < 0.04
