"""A plain reference model of runs: their options, fingerprints and lineage.

It takes the drawings from the `view` of the store's state machine, which maps a drawing's key to its observed values.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

from pipeline.errors import StoreError
from tests.store.machine import get_ink

DEFAULT_OPTIONS = {"seed": 0, "balance": 0, "fold": None, "where": None}
FILTERED_ID = "d2"
WHERE = f"id <> '{FILTERED_ID}'"
EXCLUDED_ROLES = {"test": {"train", "val"}, "val": {"train"}}


class LineageEntry(NamedTuple):
    key: object  # None for a drawing of another store
    ink: int
    writer: str | None
    role: str  # train or val


@dataclass(frozen=True)
class ExpectedRun:
    options: dict
    inputs: tuple  # the drawings, and the weights of the parent or the members
    lineage: frozenset
    classes: list
    explicit_options: frozenset = frozenset()
    is_finished: bool = True

    @property
    def fingerprint(self):
        return self.options, self.inputs

    def is_excluded(self, key, ink, split):
        return any(
            entry.role in EXCLUDED_ROLES[split] and (entry.key == key or entry.ink == ink) for entry in self.lineage
        )

    def list_trained_writers(self, view):
        present = {drawing.writer for key, drawing in view.items() if self.is_excluded(key, drawing.ink, "val")}
        return present | {entry.writer for entry in self.lineage if entry.role == "train" and entry.key not in view}


def select_split(view, options, split):
    """Return the labelled drawings in a run's `split`. Raise StoreError if it needs folds that the store lacks."""
    if options["fold"] is not None and len({drawing.fold for drawing in view.values()} - {None}) < 2:
        raise StoreError("the store has no folds")

    def get_split(drawing):
        if options["fold"] is None:
            return drawing.split
        other_fold = "val" if get_ink(drawing.ink).compute_digest() < "4" else "train"
        return None if drawing.fold is None else "test" if drawing.fold == options["fold"] else other_fold

    return {
        key: drawing
        for key, drawing in view.items()
        if drawing.label and get_split(drawing) == split and not (options["where"] and drawing.id == FILTERED_ID)
    }


def build_lineage(drawings, role):
    return frozenset(LineageEntry(key, drawing.ink, drawing.writer, role) for key, drawing in drawings.items())


def plan_training(view, explicit, parent, resumed):
    """Return the run that `train` is asked for. `parent` is a pair of an ExpectedRun and its weights, or None."""
    options = (resumed.options if resumed else DEFAULT_OPTIONS) | explicit
    drawings = {split: select_split(view, options, split) for split in ("train", "val")}
    classes = sorted({drawing.label for drawing in drawings["train"].values()})
    if len(classes) < 2:
        raise StoreError("the train split has fewer than two classes")
    data = sorted((split, drawing.ink, drawing.label) for split in drawings for drawing in drawings[split].values())
    lineage = build_lineage(drawings["train"], "train") | build_lineage(drawings["val"], "val")
    run = ExpectedRun(options, (data, resumed and resumed.inputs[1]), lineage, classes, frozenset(explicit))
    if parent:
        parent_run, weights = parent
        return replace(run, inputs=(data, weights), lineage=lineage | parent_run.lineage)
    return run


def plan_ensemble(view, members):
    """Return the run that `combine` is asked for."""
    first, second = members
    options = DEFAULT_OPTIONS | {
        name: first.options[name] for name in ("fold", "where") if first.options[name] == second.options[name]
    }
    drawings = {
        key: drawing
        for key, drawing in select_split(view, options, "val").items()
        if not any(member.is_excluded(key, drawing.ink, "val") for member in members)
    }
    data = [(drawing.ink, drawing.label) for drawing in sorted(drawings.values(), key=lambda d: (d.ink, d.id))]
    lineage = first.lineage | second.lineage | build_lineage(drawings, "val")
    return ExpectedRun(options, (data, [member.fingerprint for member in members]), lineage, first.classes)
