import os
import secrets
import shutil
import subprocess
import sys

import pytest
from hypothesis import HealthCheck, settings

import pipeline
from pipeline.cli.main import run_command
from pipeline.execution.session import open_session
from pipeline.features import registry
from pipeline.jobs import synthetic
from tests.factories import MOBILENET, ROOT, CommandResult, write_ndjson
from tests.in_process import train_in_process
from tests.s3 import configure_loopback_s3, serve_s3

S3_PORT = configure_loopback_s3()  # from the start, so that every worker process has the address
os.environ.pop("RAY_ADDRESS", None)
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
settings.register_profile(
    "quick", max_examples=25, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")

# What a CI machine may lack. With --strict-skips, a test that is skipped for any other reason fails.
EXPECTED_SKIP_REASONS = ("GPU", "real data sets", "geckodriver", "cannot be mounted", "project's history")


def pytest_addoption(parser):
    parser.addoption("--strict-skips", action="store_true", help="fail tests that are skipped for an unexpected reason")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--strict-skips"):
        reason = str(report.longrepr)
        if not any(expected in reason for expected in EXPECTED_SKIP_REASONS):
            report.outcome = "failed"
            report.longrepr = f"unexpected skip: {reason}"
    return report


@pytest.fixture(scope="session", autouse=True)
def shared_session():
    """All tests share one child process, in which small work runs, and one Ray."""
    with open_session():
        yield


@pytest.fixture
def on_ray():
    """Even small work runs on Ray."""
    with open_session(executor="ray"):
        yield


@pytest.fixture
def cli(capfd):
    def run_cli(*arguments):
        capfd.readouterr()
        status = run_command([str(argument) for argument in arguments])
        return CommandResult(status, *capfd.readouterr())

    return run_cli


@pytest.fixture(scope="session")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture(scope="session")
def seeded():
    return registry.get_feature_type("alexnet").create_seeded_weights()


@pytest.fixture(scope="session")
def sketches(home):
    drawings = list(synthetic.generate_sketches(14))
    for index, drawing in enumerate(drawings):
        drawing.countrycode = ["DE", "IN", "US"][index % 3]
    return write_ndjson(home / "sketches.ndjson", drawings)


@pytest.fixture(scope="session")
def store(home, sketches):
    """112 sketches with seeded AlexNet features. Tests that write take `own_store`."""
    pipeline.extract(sketches, home / "store", weights="random")
    return home / "store"


@pytest.fixture
def own_store(store, tmp_path):
    return shutil.copytree(store, tmp_path / "store")


@pytest.fixture(scope="session")
def gru(home, store):
    pipeline.train("gru", store, home / "gru", epochs=15, hidden=48, batch_size=8)
    return home / "gru"


@pytest.fixture(scope="session")
def points(home, store):
    return train_in_process("points", store, home / "points", epochs=15, batch_size=32).directory.url


@pytest.fixture(scope="session")
def mobilenet(home, store):
    return train_in_process(MOBILENET, store, home / "mobilenet", size=32, epochs=2, batch_size=16).directory.url


@pytest.fixture(scope="session")
def pages(home):
    return write_ndjson(home / "pages.ndjson", synthetic.generate_pages(40))


@pytest.fixture(scope="session")
def page_store(home, pages):
    pipeline.extract(pages, home / "page-store", features=["geometry", "pairs"])
    return home / "page-store"


@pytest.fixture(scope="session")
def blstm(home, page_store):
    return train_in_process("blstm", page_store, home / "blstm", epochs=5).directory.url


@pytest.fixture(scope="session")
def tiny_store(home, sketches):
    """The sketches with only `geometry`, on which a GRU trains quickly."""
    pipeline.extract(sketches, home / "tiny-store", features="geometry")
    return home / "tiny-store"


@pytest.fixture(scope="session")
def plugin(home):
    """A directory into which pip has installed the example package, without the network."""
    source = shutil.copytree(ROOT / "examples/plugin", home / "plugin-source")  # a build leaves files in its source
    options = "--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check"
    subprocess.run([sys.executable, "-m", "pip", "install", *options, "--target", home / "plugin", source], check=True)
    return home / "plugin"


@pytest.fixture(scope="session")
def s3():
    with serve_s3(S3_PORT) as filesystem:
        yield filesystem


@pytest.fixture
def bucket(s3):
    s3.mkdir(name := f"bucket-{secrets.token_hex(4)}")
    return f"s3://{name}/prefix"
