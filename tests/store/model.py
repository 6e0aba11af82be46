"""A plain reference model of the rules in docs/store.md.

A drawing is known by its key: its id, or its ink if its file has no ids. An ink is the seed that generates it.
"""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from itertools import count

from pipeline.drawing import SPLITS


@dataclass(frozen=True)
class ModelRecord:
    id: str | None
    ink: int
    label: str
    split: str | None
    writer: str | None = None

    @property
    def key(self):
        return self.id or self.ink


@dataclass(frozen=True)
class ObservedDrawing:
    id: str
    ink: int
    label: str | None
    split: str | None
    fold: int | None
    writer: str | None


@dataclass
class ModelList:
    split: str
    lines: list
    keys: set
    sources: set


@dataclass
class ModelAnnotation:
    column: str
    values: dict  # by key
    late_keys: frozenset = frozenset()  # that no source had when it was given


@dataclass
class ModelRemoval:
    key: object


@dataclass
class ModelAssignment:
    """The store's choices cannot be predicted, so each observation narrows the `candidates` of an ink or writer."""

    column: str
    values: tuple
    by: str | None = None
    seed: int | None = None
    candidates: dict = field(default_factory=dict, compare=False)


@dataclass
class StoreModel:
    sources: dict = field(default_factory=lambda: defaultdict(dict))  # source, key: (time of last change, record)
    decisions: list = field(default_factory=list)
    default_split: ModelAssignment = field(default_factory=lambda: ModelAssignment("split", SPLITS))
    clock: count = field(default_factory=count)

    def read_source(self, source, records):
        unchanged = {record: time for time, record in self.sources[source].values()}
        self.sources[source] = {r.key: (unchanged[r] if r in unchanged else next(self.clock), r) for r in records}

    def record_decision(self, decision):
        """A repeated command replaces its earlier decision."""
        self.decisions = [*(old for old in self.decisions if old != decision), decision]

    def record_annotation(self, column, values):
        late_keys = frozenset(key for key in values if not self.get_records(key))
        decision = ModelAnnotation(column, values, late_keys)
        repeated = [old for old in self.decisions if old == decision and list(old.values) == list(values)]
        self.decisions = [*(old for old in self.decisions if not any(old is r for r in repeated)), decision]

    def record_list(self, split, lines, keys, sources):
        former = next((old for old in self.get_decisions(ModelList) if old.split == split), None)
        if former and former.lines == lines:
            former.sources |= sources
            return
        self.decisions = [old for old in self.decisions if old is not former]
        self.decisions.append(ModelList(split, lines, keys, sources | (former.sources if former else set())))

    def record_split(self, view, by=None, folds=None, seed=0):
        """Record `split` without --shares. `view` has the drawings as they were observed before it."""
        requested = ModelAssignment("fold", tuple(range(folds))) if folds else ModelAssignment("split", SPLITS)
        decisions = [replace(requested, by=by, seed=seed)]
        other = self.get_assignment("split" if folds else "fold")
        if by and other and other.by != by:
            decisions.insert(0, replace(other, by=by, seed=seed))
        elif by and other and find_divided_values(view, by, other.column):
            decisions.insert(0, other)
        for decision in decisions:
            ungrouped = {drawing.ink for drawing in view.values() if not (by and drawing.writer)}
            self.record_decision(replace(decision, candidates={ink: set(decision.values) for ink in ungrouped}))

    def record_edits(self, edits):
        """The new ink of each (old, new) pair inherits the assignments of the old one. Earlier pairs win."""
        for assignment in (self.default_split, *self.get_decisions(ModelAssignment)):
            known = assignment.candidates
            known |= {new: known[old] for old, new in reversed(edits) if old in known and new not in known}

    def get_decisions(self, decision_type):
        return [decision for decision in self.decisions if isinstance(decision, decision_type)]

    def get_assignment(self, column):
        assignments = (self.default_split, *self.get_decisions(ModelAssignment))
        return next((assignment for assignment in reversed(assignments) if assignment.column == column), None)

    def get_records(self, key):
        """Return the record of a drawing in each source that has it, in the order of their last changes."""
        entries = sorted((*records[key], source) for source, records in self.sources.items() if key in records)
        return {source: record for _, record, source in entries}

    def get_drawings(self):
        removed = {removal.key for removal in self.get_decisions(ModelRemoval)}
        keys = {key for records in self.sources.values() for key in records} - removed
        return {key: list(self.get_records(key).values())[-1] for key in keys}

    def get_source_value(self, key, column):
        return next(filter(None, (getattr(r, column) for r in reversed(self.get_records(key).values()))), None)

    def get_value(self, key, column):
        annotations = [a for a in self.get_decisions(ModelAnnotation) if a.column == column and key in a.values]
        return annotations[-1].values[key] if annotations else self.get_source_value(key, column)

    def get_explicit_split(self, key):
        """Return a list of the split that a decision or source gives, or an empty one; and the splits to avoid."""
        assignment = self.get_assignment("split")
        start = next((index + 1 for index, old in enumerate(self.decisions) if old is assignment), 0)
        lists = [decision for decision in self.decisions[start:] if isinstance(decision, ModelList)]
        is_listed = any(key in decision.keys for decision in lists)
        covering = [] if is_listed else [old for old in lists if old.sources & self.get_records(key).keys()]
        excluded = {old.split for old in lists if old in covering or not old.sources} if covering else set()
        explicit = [] if start else list(filter(None, [self.get_source_value(key, "split")]))
        for decision in self.decisions[start:]:
            if isinstance(decision, ModelAnnotation) and decision.column == "split" and key in decision.values:
                explicit = [decision.values[key]]
            elif isinstance(decision, ModelList) and key in decision.keys:
                explicit = [decision.split]
            elif covering and decision is covering[-1]:
                explicit = [None] if "train" in excluded else [s for s in explicit if s and s not in excluded]
        return explicit, excluded - {"train"} if "train" not in excluded else set()

    def check_split(self, key, actual):
        explicit, _ = self.get_explicit_split(key)
        if explicit:
            assert [actual] == explicit
            return
        drawings = self.get_drawings()
        duplicates = [self.get_explicit_split(other) for other in drawings if drawings[other].ink == drawings[key].ink]
        duplicate_splits = {split for splits, _ in duplicates for split in splits if split}
        excluded = {split for splits, listed in duplicates if not splits for split in listed}
        self._check_assignment(self.get_assignment("split"), key, actual, duplicate_splits, excluded)

    def check_fold(self, key, actual):
        if assignment := self.get_assignment("fold"):
            self._check_assignment(assignment, key, actual, set(), set())
        else:
            assert actual is None

    def _check_assignment(self, assignment, key, actual, duplicate_values, excluded):
        group = assignment.by and self.get_value(key, assignment.by)
        unit = group or self.get_drawings()[key].ink
        is_new = unit not in assignment.candidates
        if duplicate_values and not group:
            assert actual in duplicate_values
            consistent = {actual} if is_new else {actual, *(set(assignment.values) - duplicate_values)}
        elif assignment.by and not group and is_new:
            assert actual is None  # it waits for its group
            return
        else:
            assert actual in set(assignment.values) - excluded
            consistent = {actual, *excluded}
        assignment.candidates[unit] = assignment.candidates.get(unit, consistent) & consistent
        assert assignment.candidates[unit], f"{unit} has changed its {assignment.column} to {actual}"


def find_divided_values(view, by, column):
    """Return the values of the attribute `by` that the drawings of `view` have in more than one split or fold."""
    values = defaultdict(set)
    for drawing in view.values():
        values[getattr(drawing, by)].add(getattr(drawing, column))
    return {value for value, seen in values.items() if value is not None and len(seen - {None}) > 1}
