import pytest

from tests.stores import StoreFixture


@pytest.fixture
def study(tmp_path):
    return StoreFixture(tmp_path)
