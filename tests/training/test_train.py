"""A run's configuration is the command's options plus the defaults, and equal inputs cause no work."""

import shutil

import pytest

import pipeline
from pipeline.errors import RunError, StoreError, UsageError
from pipeline.io.locations import Directory
from tests.in_process import train_in_process
from tests.runs.files import read_files, read_modification_times

SMALL = {"features": "geometry", "epochs": 1, "hidden": 4}


@pytest.fixture
def store(tiny_store, tmp_path):
    return shutil.copytree(tiny_store, tmp_path / "store")


@pytest.mark.parametrize("options", [{}, SMALL, SMALL | {"replace": True}], ids=["omitted", "repeated", "replace"])
def test_equal_fingerprint_changes_nothing(tiny_store, tmp_path, options):
    run = train_in_process("gru", tiny_store, tmp_path, **SMALL)
    before = read_modification_times(tmp_path)
    assert train_in_process("gru", tiny_store, tmp_path, **options).record == run.record
    assert read_modification_times(tmp_path) == before


@pytest.mark.parametrize("option", ["where", "fold", "from_", "seed"])
def test_replace_takes_no_omitted_option_from_existing_run(store, tmp_path, option):
    pipeline.open(store).split(folds=3)
    expected = train_in_process("gru", store, tmp_path / "expected", **SMALL)
    value = {"where": "label <> 'sun'", "fold": 1, "from_": expected, "seed": 5}[option]
    train_in_process("gru", store, tmp_path / "run", **SMALL | {option: value})
    record = train_in_process("gru", store, tmp_path / "run", replace=True, **SMALL).record
    assert (record.options, record.parent, record.model) == (expected.record.options, None, expected.record.model)


def test_replace_resets_flags_and_render_settings(tiny_store, tmp_path):
    options = {"hidden": 8, "scales": [64], "epochs": 1, "where": "label IN ('sun', 'car')"}
    train_in_process("sketchcnn", tiny_store, tmp_path, mirror=True, fit="prefix", **options)
    record = train_in_process("sketchcnn", tiny_store, tmp_path, replace=True, **options).record
    assert (record.options.mirror, record.inputs[0].definition.rendering.fit) == (False, "drawing")


def test_replace_derives_epochs_and_variants_again(store, tmp_path):
    options = {"features": "geometry", "hidden": 2, "where": "label IN ('sun', 'car')"}
    train_in_process("gru", store, tmp_path / "run", epochs=1, **options)
    pipeline.extract(store=store, features="geometry", variants=1)
    record = train_in_process("gru", store, tmp_path / "run", replace=True, **options).record
    assert (record.options.epochs, record.options.variants) == (30, 1)
    pipeline.extract(store=store, features="geometry", variants=1, mirror=True)
    with pytest.raises(RunError, match="made with other variants"):
        train_in_process("gru", store, tmp_path / "run", **options)


def test_only_feature_set_is_used_by_default(tiny_store, tmp_path):
    run = train_in_process("gru", tiny_store, tmp_path, epochs=1, hidden=2)
    assert [model_input.name for model_input in run.record.inputs] == ["geometry"]


def test_conflicting_or_invalid_command_is_refused(tiny_store, tmp_path):
    run = train_in_process("gru", tiny_store, tmp_path / "run", **SMALL)
    with pytest.raises(RunError, match="hidden 4, not 32"):
        train_in_process("gru", tiny_store, run, **SMALL | {"hidden": 32})
    with pytest.raises(RunError, match="holds other files"):
        train_in_process("gru", tiny_store, tmp_path, **SMALL)
    with pytest.raises(UsageError, match="--pooling does not apply to blstm"):
        train_in_process("blstm", tiny_store, tmp_path / "new", pooling="max")
    with pytest.raises(UsageError, match="--from keeps that run's network, which has --hidden 4, not 8"):
        train_in_process("gru", tiny_store, tmp_path / "new", from_=run, hidden=8)
    with pytest.raises(StoreError, match=r'no feature set "alexnet" \(it has: geometry\)'):
        train_in_process("gru", tiny_store, tmp_path / "new", features="alexnet")


def test_credentials_of_store_are_neither_written_nor_logged(tiny_store, tmp_path, capfd):
    """fsspec's memory file system takes the URL's user and password as part of the path."""
    directory = Directory.from_path("memory://user:secret@host/store")
    for name, data in read_files(tiny_store).items():
        directory.write_bytes(name, data)
    run = train_in_process("gru", directory.url, tmp_path, **SMALL)
    assert run.record.store == "memory://host/store"
    with pytest.raises(StoreError, match="memory://host/store has no folds"):
        train_in_process("gru", directory.url, tmp_path, fold=0)
    assert not any(b"secret" in data for data in read_files(tmp_path).values())
    assert "secret" not in capfd.readouterr().err
