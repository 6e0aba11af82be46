import pytest

from tests import browsers


@pytest.fixture(scope="package")
def browser():
    with browsers.open_chromium() as driver:
        yield driver
