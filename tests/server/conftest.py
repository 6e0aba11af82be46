import json
import shutil

import pytest

from tests import browsers
from tests.in_process import train_in_process
from tests.server.process import MARKUP_LABEL, start_server


@pytest.fixture(scope="package")
def sketch_run(tiny_store, tmp_path_factory):
    path = tmp_path_factory.mktemp("runs") / "sketch"
    train_in_process("gru", tiny_store, path, features="geometry", epochs=3, hidden=16)
    return path


@pytest.fixture(scope="package")
def server_url(sketch_run, blstm):
    with start_server(sketch_run, blstm) as url:
        yield url


@pytest.fixture(scope="package")
def collecting_server(sketch_run, blstm, tmp_path_factory):
    """The URL and directory of a collecting server. No drawing is novel to its model "confident", all to "unsure"."""
    record = json.loads((sketch_run / "run.json").read_text().replace('"sun"', json.dumps(MARKUP_LABEL)))
    runs = []
    for name, novelty_scale in {"confident": [0, 1], "unsure": [-999, -998]}.items():
        runs.append(shutil.copytree(sketch_run, sketch_run.with_name(name)))
        (runs[-1] / "run.json").write_text(json.dumps(record | {"novelty": novelty_scale}))
    directory = tmp_path_factory.mktemp("collection")
    with start_server(*runs, blstm, "--collect", directory) as url:
        yield url, directory


@pytest.fixture(scope="package")
def chromium(tmp_path_factory):
    download_directory = tmp_path_factory.mktemp("downloads")
    with browsers.open_chromium(download_directory) as driver:
        driver.download_directory = download_directory
        yield driver


@pytest.fixture(scope="package")
def firefox(tmp_path_factory):
    download_directory = tmp_path_factory.mktemp("downloads")
    with browsers.open_firefox(download_directory) as driver:
        driver.download_directory = download_directory
        yield driver


@pytest.fixture(params=["chromium", "firefox"] if browsers.HAS_FIREFOX else ["chromium"])
def browser(request):
    """Chromium, and Firefox too where it is installed."""
    return request.getfixturevalue(request.param)
