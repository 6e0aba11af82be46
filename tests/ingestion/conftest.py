import pytest

from tests.stores import Study


@pytest.fixture
def study(tmp_path):
    return Study(tmp_path)
