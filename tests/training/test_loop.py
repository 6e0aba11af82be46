from types import SimpleNamespace

import psutil
import pytest
from tensorboardX.proto.event_pb2 import Event

import pipeline
from pipeline.errors import RunError
from pipeline.io.locations import Directory
from pipeline.training import loop, optimization
from tests.in_process import TrainingInterrupted, train_in_process

SMALL = {"features": "geometry", "epochs": 4, "hidden": 16, "batch_size": 8}
STREAMED = SMALL | {"epochs": 3, "batch_size": 4, "memory": "12KB"}


def test_gru_learns_and_keeps_best_epoch(cli, gru):
    history = pipeline.load(gru).run.record.history
    assert cli("evaluate", gru, "--json").json["accuracy"] > 0.7
    assert pipeline.evaluate(gru, split="val").accuracy == max(epoch.val_accuracy for epoch in history)


def test_seed_determines_weights_also_if_resumed(tiny_store, tmp_path):
    def train_weights(name, **options):
        return train_in_process("gru", tiny_store, tmp_path / name, **SMALL | options).record.model

    expected = train_weights("first")
    with pytest.raises(TrainingInterrupted):
        train_weights("resumed", stop_after=2)
    with pytest.raises(RunError, match="has not finished"):
        pipeline.load(tmp_path / "resumed")
    assert train_weights("resumed", stop_after=1) == expected != train_weights("other", seed=1)


def test_resuming_within_epoch_gives_same_weights_with_other_free_memory(tiny_store, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "STEPS_PER_SEGMENT", 4)
    monkeypatch.setattr(loop, "CHECKPOINT_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(loop, "PROGRESS_INTERVAL_SECONDS", 0)
    expected = train_in_process("gru", tiny_store, tmp_path / "uninterrupted", **STREAMED)
    steps = []
    compute_factor = optimization.compute_one_cycle_factor

    def interrupt_at_step_11(step, step_count):
        steps.append(step)
        if step == 11 and steps.count(11) == 1:
            raise TrainingInterrupted
        return compute_factor(step, step_count)

    monkeypatch.setattr(optimization, "compute_one_cycle_factor", interrupt_at_step_11)
    with pytest.raises(TrainingInterrupted):
        train_in_process("gru", tiny_store, tmp_path / "run", **STREAMED)
    assert 0.3 < float((tmp_path / "run/.progress").read_text()) < 0.7
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=2**40, available=1))
    resumed = train_in_process("gru", tiny_store, tmp_path / "run")
    assert steps[steps.index(11) + 1] == 8
    assert resumed.record.model == expected.record.model
    assert [epoch.loss for epoch in resumed.record.history] == [epoch.loss for epoch in expected.record.history]


def test_failed_write_of_progress_file_does_not_end_training(tiny_store, tmp_path, monkeypatch):
    failures = []
    write_bytes = Directory.write_bytes

    def fail_on_progress_file(directory, name, *data):
        if name == ".progress":
            failures.append(name)
            raise OSError("the endpoint is unavailable")
        write_bytes(directory, name, *data)

    monkeypatch.setattr(loop, "PROGRESS_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(Directory, "write_bytes", fail_on_progress_file)
    assert train_in_process("gru", tiny_store, tmp_path, **SMALL | {"epochs": 1}).record.is_finished
    assert len(failures) > 1


def test_tensorboard_has_loss_of_every_epoch(tiny_store, tmp_path):
    run = train_in_process("gru", tiny_store, tmp_path, **SMALL)
    data = next(tmp_path.glob("tensorboard/*tfevents*")).read_bytes()
    losses = {}
    while data:
        size = int.from_bytes(data[:8], "little")
        event = Event.FromString(data[12 : 12 + size])
        data = data[16 + size :]
        losses.update((event.step, value.simple_value) for value in event.summary.value if value.tag == "loss")
    assert losses == pytest.approx({epoch.epoch: epoch.loss for epoch in run.record.history})


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("lstm", {"layers": 2, "loss": "linear", "pooling": "mean"}),
        ("gru", {"loss": "last", "pooling": "last", "optimizer": "sgd", "learning_rate": 0.05}),
        ("gru", {"pooling": "max", "schedule": "constant"}),
    ],
)
def test_other_cells_losses_and_poolings_learn(tiny_store, tmp_path, model, options):
    run = train_in_process(model, tiny_store, tmp_path, **SMALL | {"epochs": 12, "learning_rate": 0.02} | options)
    assert pipeline.evaluate(run).accuracy > 0.5


def test_settings_of_sketch_paper_train(tiny_store, tmp_path):
    options = {"hidden": 3600, "optimizer": "sgd", "learning_rate": 0.001, "schedule": "constant"}
    run = train_in_process("gru", tiny_store, tmp_path, features="geometry", epochs=1, **options)
    assert run.load_model().network.recurrent.weight_hh_l0.shape == (3 * 3600, 3600)


def test_two_workers_learn_same_as_one(tiny_store, tmp_path):
    """Without dropout they differ only by rounding. Both take the standardisation from one worker's first epoch."""
    options = STREAMED | {"dropout": 0, "input_dropout": 0, "batch_size": 2, "optimizer": "sgd", "learning_rate": 0.02}
    single = train_in_process("gru", tiny_store, tmp_path / "single", **options)
    with pytest.raises(TrainingInterrupted):
        train_in_process("gru", tiny_store, tmp_path / "parallel", stop_after=1, **options)
    parallel = pipeline.train("gru", tiny_store, tmp_path / "parallel", workers=2)
    for actual, expected in zip(parallel.record.history, single.record.history, strict=True):
        assert (actual.loss, actual.val_loss) == pytest.approx((expected.loss, expected.val_loss), rel=1e-3)
        assert actual.val_accuracy == expected.val_accuracy
