"""A state machine that runs random commands on a store, and compares it with the reference model after each."""

import os
import shutil
import tempfile
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import count
from pathlib import Path

import polars as pl
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

import pipeline
from pipeline.drawing import SPLITS, Drawing
from pipeline.errors import StoreError
from tests.factories import make_ink, write_ndjson
from tests.store.model import ModelRecord, ModelRemoval, ObservedDrawing, StoreModel, find_divided_values

IDS = [f"d{number}" for number in range(8)]
POSITIONAL_SOURCE = "lines"  # a directory with one file, whose records have no ids
SOURCES = ["a", "b", POSITIONAL_SOURCE]

inks = st.integers(0, 11)
labels = st.sampled_from(["cat", "dog"])
splits = st.sampled_from([None, None, None, *SPLITS])
writers = st.sampled_from(["ann", "bob", "cy", "di", None])
indices = st.integers(0, 99)
sources = st.sampled_from(SOURCES)


def create_settings(default_sequences):
    """RULES_SEQUENCES asks for a longer run, with other random sequences."""
    sequences = os.environ.get("RULES_SEQUENCES")
    return settings(max_examples=int(sequences or default_sequences), derandomize=not sequences, stateful_step_count=10)


@cache
def get_ink(seed):
    return make_ink(seed, stroke_count=1 + seed % 3)


def select_item(values, index):
    values = list(values)
    return values[index % len(values)]


class StoreMachine(RuleBasedStateMachine):
    """A subclass can run commands through `annotate_drawings` and `split_drawings`, or record its own in `model`."""

    def __init__(self):
        super().__init__()
        self.directory = Path(tempfile.mkdtemp())
        self.store_path = self.directory / "store"
        self.store_id = None
        self.model = StoreModel()
        self.view = {}  # an ObservedDrawing for each key, as of the last check
        self.counter = count()
        self.source_directories = {source: self.directory / source for source in SOURCES}
        self.files = {source: {} for source in SOURCES}  # the records of each file
        self.reported_changes = None  # by the last command, if it is the only one since the last check
        self.computed_inks = set()
        self.open_reader = None  # a lazy frame, and the rows that it gave

    def teardown(self):
        shutil.rmtree(self.directory)

    @property
    def store(self):
        return pipeline.open(self.store_path)

    def on_store_renamed(self):
        """Called after `store_path` has changed."""

    def list_records(self, source):
        return [record for records in self.files[source].values() for record in records]

    def write_file(self, source, name):
        drawings = [
            Drawing(get_ink(r.ink), r.id or "", r.label, r.split, columns=r.writer and {"writer": r.writer})
            for r in self.files[source][name]
        ]
        write_ndjson(self.source_directories[source] / f"{name}.ndjson", drawings)

    def ingest_source(self, source, **options):
        self.reported_changes = pipeline.ingest(self.source_directories[source], self.store_path, **options)
        self.model.read_source(source, self.list_records(source))

    def can_add_ink(self, source, ink):
        """A file without ids has each ink once, so that the model can identify its drawings by their ink."""
        return source != POSITIONAL_SOURCE or all(record.ink != ink for record in self.list_records(source))

    def change_record(self, source, index, **values):
        name = select_item(self.files[source], index)
        records = self.files[source][name]
        records[index % len(records)] = replace(select_item(records, index), **values)
        self.write_file(source, name)

    def annotate_drawings(self, column, values):
        """Set `column` to `values`, by key. A key that is not in the view is the id of a drawing to come."""
        ids = [self.view[key].id if key in self.view else key for key in values]
        frame = pl.DataFrame({"id": ids, column: pl.Series(list(values.values()), dtype=pl.String)})
        self.reported_changes = self.store.annotate(frame).changes
        self.model.record_annotation(column, values)

    def can_split(self, by=None):
        units = {(by and drawing.writer) or drawing.ink for drawing in self.view.values()}
        return len(units) >= 3 and (not by or any(drawing.writer for drawing in self.view.values()))

    def split_drawings(self, by=None, folds=None, seed=0):
        self.reported_changes = self.store.split(by=by, folds=folds, seed=seed).changes
        self.model.record_split(self.view, by, folds, seed)

    @initialize(
        rows=st.lists(st.tuples(inks, labels, splits, writers), min_size=3, max_size=4, unique_by=lambda r: r[0])
    )
    def create_store(self, rows):
        self.files["a"]["first"] = [ModelRecord(id, *row) for id, row in zip(IDS, rows, strict=False)]
        self.files[POSITIONAL_SOURCE]["first"] = [
            ModelRecord(None, (ink + 1) % 12, label, None) for ink, label, *_ in rows
        ]
        for source in ("a", POSITIONAL_SOURCE):
            self.write_file(source, "first")
            self.ingest_source(source)
            self.check_store()
        (self.store_path / "drawings/notes.txt").write_text("a user's file")

    @rule(source=sources, ink=inks, label=labels, split=splits, writer=writers, index=indices)
    def add_record(self, source, ink, label, split, writer, index):
        unused_ids = [id for id in IDS if not self.model.get_records(id)]
        if unused_ids and self.can_add_ink(source, ink):
            is_positional = source == POSITIONAL_SOURCE
            name = select_item(self.files[source] if is_positional else ["first", "second"], index)
            record = ModelRecord(None if is_positional else select_item(unused_ids, index), ink, label, split, writer)
            records = self.files[source].setdefault(name, [])
            records.insert(index % (len(records) + 1), record)
            self.write_file(source, name)
            self.ingest_source(source)

    @rule(label=labels, split=splits, index=indices)
    def correct_in_second_source(self, label, split, index):
        drawings = self.model.get_drawings().values()
        if candidates := sorted((r for r in drawings if r.id and "b" not in self.model.get_records(r.id)), key=str):
            record = replace(select_item(candidates, index), label=label, split=split)
            self.files["b"].setdefault("first", []).append(record)
            self.write_file("b", "first")
            self.ingest_source("b")

    @rule(source=sources, index=indices, ink=inks)
    def edit_ink(self, source, index, ink):
        if self.files[source] and self.can_add_ink(source, ink):
            self.change_record(source, index, ink=ink)
            self.ingest_source(source)

    @rule(source=sources, index=indices, label=labels, split=splits, writer=writers)
    def edit_metadata(self, source, index, label, split, writer):
        if self.files[source]:
            self.change_record(source, index, label=label, split=split, writer=writer)
            self.ingest_source(source)

    @rule(source=sources, index=indices)
    def delete_record(self, source, index):
        if len(self.list_records(source)) > 1:
            name = select_item(self.files[source], index)
            records = self.files[source][name]
            del records[index % len(records)]
            self.write_file(source, name)
            if not records:
                del self.files[source][name]
                (self.source_directories[source] / f"{name}.ndjson").unlink()
            self.ingest_source(source)

    @rule(source=sources, index=indices)
    def rename_file(self, source, index):
        if self.files[source]:
            old_name = select_item(self.files[source], index)
            new_name = f"file{next(self.counter)}"
            self.files[source][new_name] = self.files[source].pop(old_name)
            directory = self.source_directories[source]
            (directory / f"{old_name}.ndjson").rename(directory / f"{new_name}.ndjson")
            self.ingest_source(source)

    @rule(source=sources, index=indices, ink=inks)
    def move_and_edit_source(self, source, index, ink):
        if self.model.sources[source]:
            destination = self.directory / f"moved{next(self.counter)}"
            self.source_directories[source] = self.source_directories[source].rename(destination)
            if len(self.list_records(source)) > 2 and self.can_add_ink(source, ink):
                self.change_record(source, index, ink=ink)
            self.ingest_source(source)

    @rule()
    def rename_store(self):
        self.store_path = self.store_path.rename(self.directory / f"store{next(self.counter)}")
        self.open_reader = None
        self.on_store_renamed()

    @precondition(lambda self: self.view)
    @rule(
        split=st.sampled_from(SPLITS),
        selection=st.sets(indices, min_size=1, max_size=3),
        extra_id=st.sampled_from(IDS),
        source=st.none() | sources,
    )
    def give_split_list(self, split, selection, extra_id, source):
        keys = {select_item(self.view, index) for index in selection}
        lines = sorted({self.view[key].id for key in keys} | {extra_id})
        path = self.directory / f"{split}.txt"
        path.write_text("\n".join(lines))
        given_sources = {source} if source and self.model.sources[source] else set()
        if given_sources:
            self.ingest_source(source, split={split: path})
        else:
            self.reported_changes = pipeline.extract(store=self.store_path, split={split: path}, features="geometry")
            self.computed_inks |= {drawing.ink for drawing in self.view.values()}
        self.model.record_list(split, lines, keys | {extra_id}, given_sources)

    @precondition(lambda self: self.view)
    @rule(
        index=indices,
        extra_id=st.none() | st.sampled_from(IDS),
        cell=st.one_of(
            st.tuples(st.just("writer"), writers),
            st.tuples(st.just("label"), st.none() | labels),
            st.tuples(st.just("split"), splits),
        ),
    )
    def annotate_cell(self, index, extra_id, cell):
        column, value = cell
        if value or column != "writer" or column in self.store.drawings().collect_schema():
            keys = [select_item(self.view, index), *filter(None, [extra_id])]
            self.annotate_drawings(column, dict.fromkeys(keys, value))

    @rule(by=st.sampled_from(["writer", None]), folds=st.sampled_from([None, 2]))
    def split_store(self, by, folds):
        if self.can_split(by):
            self.split_drawings(by, folds, seed=next(self.counter))
            self.check_store()
            assert not by or not any(find_divided_values(self.view, by, column) for column in ("split", "fold"))

    @precondition(lambda self: len(self.view) > 1)
    @rule(index=indices)
    def remove_by_id(self, index):
        key = select_item(self.view, index)
        assert self.store.remove(id=self.view[key].id) == 1
        self.model.decisions.append(ModelRemoval(key))

    @rule(source=sources)
    def remove_and_restore_source(self, source):
        # An id that another source has with other ink would return as a second drawing.
        records = [self.model.get_records(key).values() for key in self.model.sources[source]]
        if records and all(len({record.ink for record in same_id}) == 1 for same_id in records):
            self.store.remove(source=self.source_directories[source])
            self.model.read_source(source, [])
            self.check_store()
            self.ingest_source(source)

    @precondition(lambda self: self.model.decisions)
    @rule(index=indices)
    def undo_decision(self, index):
        numbers = self.store.decisions().decisions["number"]
        assert len(numbers) == len(self.model.decisions)
        self.reported_changes = self.store.decisions(undo=[select_item(numbers, index)]).changes
        if isinstance(self.model.decisions.pop(index % len(numbers)), ModelRemoval):
            for source in filter(self.model.sources.get, SOURCES):  # gc may have freed its ink
                self.ingest_source(source)
            self.reported_changes = None

    @rule(source=sources)
    def ingest_unchanged_source(self, source):
        if self.model.sources[source]:
            manifest = self.store.snapshot().manifest
            self.ingest_source(source)
            assert self.store.snapshot().manifest == manifest

    @precondition(lambda self: self.view)
    @rule()
    def extract_features(self):
        row_count = pipeline.extract(store=self.store_path, features="geometry").computed
        current_inks = {drawing.ink for drawing in self.view.values()}
        assert not row_count or current_inks - self.computed_inks
        self.computed_inks |= current_inks
        frame = self.store.strokes("geometry")
        rows = frame.collect()
        assert rows["geometry"].null_count() == 0
        for drawing in self.view.values():
            expected = [stroke[0].tolist() for stroke in get_ink(drawing.ink).split_strokes()]
            assert rows.filter(id=drawing.id)["x"].to_list() == expected
        self.open_reader = frame, rows

    @rule()
    def collect_garbage_and_verify(self):
        self.store.gc()
        self.computed_inks &= {drawing.ink for drawing in self.view.values()}
        assert not self.store.verify().damaged
        assert (self.store_path / "drawings/notes.txt").read_text() == "a user's file"
        if self.open_reader:
            frame, rows = self.open_reader
            with suppress(StoreError):
                assert frame.collect().equals(rows)

    @invariant()
    def check_store(self):
        store = self.store
        self.store_id = self.store_id or store.snapshot().manifest.store_id
        assert store.snapshot().manifest.store_id == self.store_id
        expected = self.model.get_drawings()
        rows = {row["id"]: row for row in store.drawings().collect().iter_rows(named=True)}
        lines = self.list_records(POSITIONAL_SOURCE)
        stem = next(iter(self.files[POSITIONAL_SOURCE]))
        ids = {record.key: f"{stem}#{number}" if len(lines) > 1 else stem for number, record in enumerate(lines, 1)}
        assert sorted(store.drawings().collect()["id"]) == sorted(ids.get(key, key) for key in expected)

        edits = [(self.view[key].ink, record.ink) for key, record in expected.items() if key in self.view]
        self.model.record_edits(sorted(edits, key=lambda edit: get_ink(edit[0]).compute_digest()))
        view = {}
        for key, record in sorted(expected.items(), key=str):
            row = rows[ids.get(key, key)]
            view[key] = ObservedDrawing(
                row["id"], record.ink, row["label"], row["split"], row.get("fold"), row.get("writer")
            )
            assert row["ink"] == get_ink(record.ink).compute_digest()
            assert row["label"] == self.model.get_value(key, "label")
            assert row.get("writer") == self.model.get_value(key, "writer")
            self.model.check_split(key, row["split"])
            self.model.check_fold(key, row.get("fold"))

        if changes := self.reported_changes:
            assert changes.moved or all(
                view[key].split == self.view[key].split for key in view.keys() & self.view.keys()
            )
            divided_inks = find_divided_values(view, "ink", "split") - find_divided_values(self.view, "ink", "split")
            assert changes.parted == len(divided_inks)
        self.view = view
        self.reported_changes = None
