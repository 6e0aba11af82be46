import ipaddress
import re
import sys

import psutil
import pytest

from pipeline.cli.main import list_commands
from tests.factories import ROOT

INVALID_COMMANDS = {
    "nonsense": (2, "No such command"),
    "extract {sketches}": (2, "Missing option '--store'"),
    "extract nowhere.ndjson --store new": (1, "nowhere.ndjson: no such file"),
    "extract {sketches} --store new --weights nowhere.pth": (1, "nowhere.pth: no such file"),
    "extract {sketches} --store new --weights {sketches}": (1, "weights cannot be loaded"),
    "extract {sketches} --store new --features vgg": (2, "is not a feature type"),
    "extract {sketches} --store new --features timm:nothing": (2, "timm has no model"),
    "extract {sketches} --store new --split dev=list.txt": (2, "is not train=LIST"),
    "extract {sketches} --store new --split val=nowhere.txt": (1, "the val list cannot be read"),
    "extract {sketches} --store new --size big": (2, "size: Input should be a valid integer"),
    "extract {sketches} --store new --size 40 --weights random": (2, "at least 63 pixels"),
    "extract --store {store} --name label": (2, "cannot name a feature set"),
    "extract --store new": (1, "new does not exist"),
    "ingest {sketches} --store {sketches}": (1, "is inside the store"),
    "ingest {sketches} --store nope://a": (1, "Protocol not known"),
    "ingest . --store new": (1, "holds no file that can be read"),
    "train svm --store {store} --out run": (2, "is not a model"),
    "train gru --store nowhere --out run": (1, "nowhere does not exist"),
    "train gru --store {store} --out run --epochs 0": (2, "epochs: Input should be greater"),
    "train gru --store {store} --out {sketches}": (1, "a run is a directory"),
    "train blstm --store {store} --out run": (1, "a model that labels whole sketches"),
    "train gru --store {page_store} --out run --features geometry": (1, "a model that labels strokes"),
    "train context --store {page_store} --out run --hidden 9": (2, "multiple of 8"),
    "evaluate nowhere": (1, "nowhere does not exist"),
    "evaluate {store}": (1, "is not a run"),
    "evaluate {gru} --store {page_store}": (1, "no drawing in the test split"),
    "evaluate {gru} --split all": (2, "split: Input should be"),
    "predict {gru} nowhere": (1, "nowhere: no such file"),
    "predict {gru} {sketches} --svg out": (2, "are for models of pages"),
    "predict {sketches} {gru}": (1, "is not a run"),
    "sparsify {blstm} {sketches}": (2, "is for classifiers of sketches"),
    "serve nowhere": (1, "nowhere does not exist"),
    "serve {gru} --port 70000": (2, "port: Input should be less"),
    "run nowhere.toml": (1, "nowhere.toml: No such file"),
    "run {sketches}": (2, "at line 1, column 1"),
    "info nowhere": (1, "nowhere does not exist"),
    "info {sketches}": (1, "is not a store"),
    "query {store} SELEC": (2, "found: SELEC"),
    "query {store} TABLE,nothing": (2, "found: TABLE"),
    "query {store} caf\udce9": (2, "is not UTF-8"),
    "show {store} nobody": (1, "no drawing with the id"),
    "show {store} caf\udce9": (1, "no drawing with the id"),
    "show {store} --where colour=1": (2, "unable to find column"),
    "show {store} --out a.doc": (2, "end the name in .png"),
    "similar {store} nobody": (1, "there is no such file"),
    "similar {page_store} page-0-0": (2, "name one of the feature sets geometry, pairs"),
    "export {store} --out a.xls": (2, "end the name in .parquet"),
    "export {store} --out a.npy --features nothing": (1, "has no feature set"),
    "remove {store}": (2, "name what to remove"),
    "verify nowhere": (1, "nowhere does not exist"),
    "gc nowhere": (1, "nowhere does not exist"),
    "fetch mnist --to data": (2, "'quickdraw' or 'tu-berlin'"),
    "fetch quickdraw --to data": (2, "name the categories"),
    "doctor --store nowhere": (1, "nowhere does not exist"),
    "demo {sketches}": (1, "Not a directory"),
}


@pytest.mark.parametrize("command", INVALID_COMMANDS)
def test_invalid_command_reports_one_line(cli, command, sketches, store, page_store, gru, blstm, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    paths = {"sketches": sketches, "store": store, "page_store": page_store, "gru": gru, "blstm": blstm}
    result = cli(*command.format(**paths).split())
    status, cause = INVALID_COMMANDS[command]
    assert (result.status, result.out) == (status, "") and cause in result.err
    assert result.err.startswith("error: ") and result.err.count("\n") == 1
    assert not list(tmp_path.iterdir())


def test_rejects_give_status_3_and_no_drawing_status_1(cli, tmp_path):
    command = "--store", tmp_path / "s", "--features", "geometry", "--json"
    result = cli("extract", ROOT / "tests/cases/ndjson/bad-lines.ndjson", *command)
    assert result.status == 3 and "line 4" in result.err
    assert result.json.items() >= {"drawings": 2, "strokes": 2, "computed": 2, "rejected": 3}.items()
    assert cli("extract", ROOT / "tests/cases/svg/broken-path.svg", *command).status == 1
    assert cli("info", tmp_path / "s", "--json").json["rejects"] == 4


@pytest.mark.parametrize(
    ("module", "extra", "command"),
    [("timm", "timm", "extract --store {} --features timm:resnet18"), ("uvicorn", "serve", "serve {}")],
)
def test_a_missing_extra_gives_its_install_command(cli, store, monkeypatch, module, extra, command):
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.delitem(sys.modules, "pipeline.server.serving", raising=False)
    assert re.search(f'"{extra}" extra. Run: pip install .*"{module}>=', cli(*command.format(store).split()).err)


def test_every_command_is_in_the_overview():
    overview = (ROOT / "docs/commands.md").read_text()
    assert len(list_commands()) > 15
    assert [name for name in list_commands() if f"`{name}`" not in overview] == []


@pytest.mark.parametrize("name", list_commands())
def test_help_shows_no_python_types(cli, name):
    help_text = cli(name, "--help").out
    assert f"Usage: pipeline {name}" in help_text
    assert not re.search(r"<str>|<list|CATEGORIE\b|QUERIE\b", help_text)


def test_boolean_options_have_negative_forms(cli):
    help_text = cli("train", "points", "--help").out
    assert "--mirror / --no-mirror" in help_text
    assert "--replace / --no-replace" in help_text


def test_the_embedded_ray_listens_on_loopback_and_runs_no_reporter(cli, store):
    assert cli("doctor", "--store", store, "--json").json["healthy"]
    addresses, commands = [], ""
    for process in psutil.Process().children(recursive=True):
        if process.is_running() and "ray" in (line := " ".join(process.cmdline())):
            addresses += [end.ip for c in process.net_connections("tcp") for end in (c.laddr, c.raddr) if end]
            commands += line
    assert "gcs_server" in commands and "dashboard.py" not in commands
    assert addresses and all(ipaddress.ip_address(a.removeprefix("::ffff:")).is_loopback for a in addresses)
