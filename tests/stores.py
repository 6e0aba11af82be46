"""A store in a temporary directory, with shortcuts to fill and inspect it."""

import polars as pl

import pipeline
from tests.factories import write_ndjson


class StoreFixture:
    def __init__(self, directory):
        self.directory = directory
        self.path = directory / "s"

    @property
    def store(self):
        return pipeline.open(self.path)

    def ingest(self, name, drawings=None, **options):
        """Ingest the file or directory `name`, after writing `drawings` to it if they are given."""
        source = self.directory / name if drawings is None else write_ndjson(self.directory / name, drawings)
        return pipeline.ingest(source, self.path, **options)

    def extract(self, **options):
        return pipeline.extract(store=self.path, features="geometry", **options)

    def write_lines(self, name, *lines):
        path = self.directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(f"{line}\n" for line in lines))
        return path

    def read_column(self, name, by="id"):
        """Return the column `name` of the drawings as a dictionary, keyed by the column `by`."""
        return dict(self.store.drawings().select(pl.col(by).alias("key"), name).collect().iter_rows())

    def read_distinct(self, name, by):
        """Return the set of values of the column `name` for each value of the column `by`."""
        rows = self.store.drawings().group_by(by).agg(name).collect().iter_rows()
        return {key: set(values) for key, values in rows}
