import pytest

from tests.factories import make_drawing


@pytest.fixture
def study(study):
    """A store with two sources, each in its own shard."""
    for name, seeds in {"a.ndjson": range(5), "b.ndjson": range(5, 9)}.items():
        study.ingest(name, map(make_drawing, seeds))
        study.extract()
    return study
