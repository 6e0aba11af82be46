"""A finished run is never lost, and only the run's own files are changed."""

import itertools
import shutil

import pytest

import pipeline
from pipeline.errors import PipelineError, RunError
from pipeline.io.locations import Directory
from pipeline.runs.run import Run
from tests.factories import flip_bit
from tests.in_process import TrainingInterrupted, train_in_process
from tests.runs.files import read_files

SMALL = {"features": "geometry", "epochs": 2, "hidden": 4}
RUN_FILES = {"run.json", "model.safetensors", "trained_on.parquet", "tensorboard/events.out.tfevents.0"}


@pytest.fixture(scope="module")
def original(tiny_store, tmp_path_factory):
    return train_in_process("gru", tiny_store, tmp_path_factory.mktemp("original") / "run", **SMALL)


@pytest.fixture
def run(original, tmp_path):
    return shutil.copytree(original, tmp_path / "run")


@pytest.mark.parametrize(
    "options",
    [{"features": "alexnet"}, {"where": "nothing = 1"}, {"variants": 3}, {"learning_rate": 1e30, "epochs": 9}],
)
def test_failed_replacement_leaves_run_unchanged(tiny_store, run, options):
    before = read_files(run)
    with pytest.raises(PipelineError):
        train_in_process("gru", tiny_store, run, replace=True, **SMALL | options)
    assert {name: data for name, data in read_files(run).items() if not name.startswith(".replacement")} == before


def test_interruption_at_any_write_leaves_valid_run_and_command_resumes(tiny_store, original, tmp_path, monkeypatch):
    def replace_run(directory):
        return train_in_process("gru", tiny_store, directory, replace=True, **SMALL | {"hidden": 6}).record.model

    def interrupt_at_zero(method, countdown):
        def call(directory, names, *arguments):
            # A lease that outlives its command needs a process that dies; test_lease.py has that case.
            if ".leases" not in f"{directory} {names}" and next(countdown) == 0:
                raise TrainingInterrupted
            return method(directory, names, *arguments)

        return call

    new_model = replace_run(shutil.copytree(original, tmp_path / "uninterrupted"))
    loaded_models = []
    for write_count in itertools.count():
        run = shutil.copytree(original, tmp_path / str(write_count))
        with monkeypatch.context() as patch:
            countdown = itertools.count(write_count, -1)
            for name in ("write_bytes", "delete_files"):
                patch.setattr(Directory, name, interrupt_at_zero(getattr(Directory, name), countdown))
            try:
                replace_run(run)
                break
            except TrainingInterrupted:
                pass
        loaded = pipeline.load(run)
        loaded_models.append(loaded.run.record.model)
        assert loaded.run.name == str(write_count)
        assert replace_run(run) == new_model
        assert read_files(run).keys() >= RUN_FILES
    assert [model for model, _ in itertools.groupby(loaded_models)] == [original.record.model, new_model]


def test_replacement_deletes_only_run_files(tiny_store, run):
    user_files = ["notes.txt", "backbone.safetensors", "tensorboard/mine.png", "completion-notes.parquet"]
    for name in [*user_files, "completion-0a1b.parquet"]:
        (run / name).write_text("mine")
    with pytest.raises(RunError, match=r"backbone\.safetensors is not the run's own file"):
        train_in_process("sketchcnn", tiny_store, run, replace=True, hidden=8, scales=[64], epochs=1)
    assert train_in_process("lstm", tiny_store, run, replace=True, **SMALL).record.options.model == "lstm"
    assert read_files(run).keys() == RUN_FILES | set(user_files)
    assert {read_files(run)[name] for name in user_files} == {b"mine"}


def test_run_json_of_another_program_is_not_a_run(tiny_store, tmp_path):
    (tmp_path / "run.json").write_text('{"mine": 1}')
    with pytest.raises(RunError, match="is not a run and holds other files"):
        train_in_process("gru", tiny_store, tmp_path, replace=True, **SMALL)
    assert read_files(tmp_path) == {"run.json": b'{"mine": 1}'}


@pytest.mark.parametrize("name", ["run.json", "model.safetensors", "trained_on.parquet"])
@pytest.mark.parametrize("corrupt", [lambda path: path.unlink(), lambda path: path.write_bytes(path.read_bytes()[:-9])])
def test_corrupt_run_is_reported_and_can_be_replaced(tiny_store, original, run, name, corrupt):
    corrupt(run / name)
    with pytest.raises(RunError, match=f"is corrupt.*{name}.*--replace"):
        train_in_process("gru", tiny_store, run)
    train_in_process("gru", tiny_store, run, replace=True, **SMALL)
    assert pipeline.load(run).run.record.model == original.record.model


def test_corrupt_checkpoint_is_not_resumed(tiny_store, tmp_path):
    options = SMALL | {"hidden": 64}
    with pytest.raises(TrainingInterrupted):
        train_in_process("gru", tiny_store, tmp_path, stop_after=1, **options)
    flip_bit(tmp_path / "checkpoint.pt")
    with pytest.raises(RunError, match=r"checkpoint\.pt does not match"):
        train_in_process("gru", tiny_store, tmp_path, **options)
    train_in_process("gru", tiny_store, tmp_path, replace=True, **options)
    assert read_files(tmp_path).keys() == RUN_FILES
    assert len(Run.open_finished(tmp_path).record.history) == 2
