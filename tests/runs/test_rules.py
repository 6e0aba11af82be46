"""Random sequences of commands on a store, its runs and a job, against reference models of all ten rules.

A longer run: RULES_SEQUENCES=2000 RULES_SEED=1 pytest tests/runs/test_rules.py --timeout 0
"""

import os
from contextlib import contextmanager
from dataclasses import replace

import pytest
from hypothesis import seed
from hypothesis import strategies as st
from hypothesis.stateful import initialize, invariant, precondition, rule, run_state_machine_as_test

import pipeline
from pipeline.drawing import SPLITS, Drawing
from pipeline.errors import RunError, StoreError
from pipeline.io.locations import Directory
from pipeline.jobs.options import JobOptions
from pipeline.jobs.runner import run_job
from pipeline.runs.lineage import find_training_overlap
from pipeline.runs.run import Run
from tests.factories import write_ndjson
from tests.in_process import TrainingInterrupted, run_loops_in_process, train_in_process
from tests.runs.files import read_modification_times
from tests.runs.model import (
    DEFAULT_OPTIONS,
    WHERE,
    ExpectedRun,
    LineageEntry,
    plan_ensemble,
    plan_training,
    select_split,
)
from tests.store.machine import IDS, StoreMachine, create_settings, get_ink, inks, labels, splits, writers
from tests.store.model import ModelAnnotation, ModelAssignment

TINY = {"features": "geometry", "epochs": 1, "hidden": 2}
MEMBERS = ["a", "b"]
FOREIGN_DRAWINGS = [
    (20, "cat", "train"),
    (21, "dog", "train"),
    (22, "cat", "val"),
    (11, "dog", "train"),
]  # 11 is shared
JOB = """step = [
  {{command = "annotate", store = "{store}", table = "labels.csv"}},
  {{command = "split", store = "{store}", seed = {split_seed}}},
  {{command = "train", store = "{store}", model = "gru", out = "job", epochs = 1, hidden = 2{seed_key}}},
]"""

train_commands = st.fixed_dictionaries(
    {
        "name": st.sampled_from(MEMBERS),
        "explicit": st.sets(st.sampled_from([("seed", 1), ("balance", 1), ("where", WHERE)]), max_size=1).map(dict),
        "uses_fold": st.booleans(),
        "parent": st.sampled_from([None, None, "foreign", *MEMBERS]),
        "replaces": st.booleans(),
        "is_interrupted": st.sampled_from([False, False, False, True]),
    }
)
job_commands = st.tuples(st.sampled_from(["fish", "bird"]), st.sampled_from([100, 101]), st.booleans(), st.booleans())


class RunMachine(StoreMachine):
    def __init__(self, foreign_run):
        super().__init__()
        lineage = frozenset(LineageEntry(None, ink, None, split) for ink, _, split in FOREIGN_DRAWINGS)
        self.foreign_parent = foreign_run, ExpectedRun(DEFAULT_OPTIONS, (), lineage, ["cat", "dog"])
        self.out = self.directory / "runs"
        self.runs = {}  # an ExpectedRun for each name
        self.replacements = {}  # likewise, for those whose replacement was interrupted
        self.job_inputs = {}  # of the job's annotate and split steps, when they last ran

    def extract_missing_features(self):
        if {drawing.ink for drawing in self.view.values()} - self.computed_inks:
            pipeline.extract(store=self.store_path, features="geometry")
            self.computed_inks |= {drawing.ink for drawing in self.view.values()}

    def list_finished_runs(self):
        return [name for name, run in self.runs.items() if run.is_finished]

    @contextmanager
    def expect_no_writes(self, name):
        """Only a run whose store has moved is told the new location."""
        before = read_modification_times(self.out / name)
        has_moved = name in self.runs and Run.read(Directory.from_path(self.out / name)).record.store != str(
            self.store_path
        )
        yield
        changed = {path.name for path, _ in read_modification_times(self.out / name).items() ^ before.items()}
        assert changed <= ({"run.json"} if has_moved else set())

    def check_command(self, name, command, plan_run, replaces, is_interrupted=False):
        """Call `command`, and check that it fails, changes nothing, or makes the run that `plan_run` returns."""
        existing = self.runs.get(name)
        try:
            requested = plan_run()
            is_replacement = existing and existing.fingerprint != requested.fingerprint
            if is_replacement and not replaces:
                raise RunError("the runs differ")
        except (StoreError, RunError) as error:
            with self.expect_no_writes(name), pytest.raises(type(error)):
                command()
            return
        if existing and existing.is_finished and not is_replacement:
            with self.expect_no_writes(name):
                command()
            return
        runs = self.replacements if is_replacement else self.runs
        if name not in runs or runs[name].fingerprint != requested.fingerprint:
            self.replacements.pop(name, None)
            runs[name] = replace(requested, is_finished=False)
        if is_interrupted:
            with pytest.raises(TrainingInterrupted):
                command()
        else:
            command()
            self.runs[name] = replace(runs.pop(name), is_finished=True)

    def train_run(self, name, explicit, uses_fold=False, parent=None, replaces=False, is_interrupted=False):
        self.extract_missing_features()
        if uses_fold and self.model.get_assignment("fold"):
            explicit = explicit | {"fold": 0}
        parent_run, expected_parent = self.foreign_parent if parent == "foreign" else (None, None)
        if parent != name and parent in self.list_finished_runs():
            parent_run, expected_parent = Run.open_finished(self.out / parent), self.runs[parent]
        existing = self.runs.get(name)
        options = TINY | explicit | {"from_": parent_run, "replace": replaces}
        # A resumed run has already trained its only epoch, so it cannot be interrupted again.
        can_interrupt = name not in self.replacements and (existing is None or existing.is_finished)
        stop_after = 1 if is_interrupted and can_interrupt else None
        parent_pair = parent_run and (expected_parent, parent_run.record.model)
        self.check_command(
            name,
            lambda: train_in_process("gru", self.store_path, self.out / name, stop_after, **options),
            lambda: plan_training(self.view, explicit, parent_pair, None if replaces else existing),
            replaces,
            is_interrupted=bool(stop_after),
        )

    def combine_members(self, replaces):
        members = [self.runs[name] for name in MEMBERS]

        def plan_run():
            if members[0].classes != members[1].classes:
                raise RunError("the runs differ")
            return plan_ensemble(self.view, members)

        paths = [self.out / name for name in MEMBERS]
        options = {"store": self.store_path, "replace": replaces}
        self.check_command("both", lambda: pipeline.combine(paths, self.out / "both", **options), plan_run, replaces)

    def apply_job_step(self, steps, decision, inputs, record_decision):
        """The step is applied if its inputs have changed or the store lacks its decision, and else changes nothing."""
        manifest = self.store.snapshot().manifest
        step, _ = next(steps)
        if self.job_inputs.get(step.command, inputs) != inputs or decision not in self.model.decisions:
            record_decision()
            self.check_store()
        else:
            assert self.store.snapshot().manifest == manifest
        self.job_inputs[step.command] = inputs

    def run_job_file(self, label, split_seed, has_seed, replaces):
        self.extract_missing_features()
        (self.directory / "labels.csv").write_text(f"id,label\nd0,{label}\n")
        path = self.directory / "job.toml"
        path.write_text(JOB.format(store=self.store_path, split_seed=split_seed, seed_key=", seed = 1" * has_seed))
        steps = run_job(
            JobOptions.from_dict({"job": path, "data": self.directory, "out": self.out, "replace": replaces})
        )
        values = {"d0": label}
        self.apply_job_step(
            steps, ModelAnnotation("label", values), label, lambda: self.model.record_annotation("label", values)
        )
        assignment = ModelAssignment("split", SPLITS, None, split_seed)
        self.apply_job_step(steps, assignment, split_seed, lambda: self.model.record_split(self.view, seed=split_seed))
        explicit = {"seed": 1} if has_seed else {}
        existing = self.runs.get("job")
        resumed = existing if existing and not replaces and existing.explicit_options <= explicit.keys() else None
        with run_loops_in_process():
            self.check_command(
                "job", lambda: list(steps), lambda: plan_training(self.view, explicit, None, resumed), replaces
            )

    @initialize(
        rows=st.lists(st.tuples(inks, labels, splits, writers), min_size=4, max_size=5, unique_by=lambda row: row[0])
    )
    def create_store(self, rows):
        """Start with a trained run, so that every later command on the store tests its lineage."""
        training_rows = [
            (ink, label, "train", writer) for (ink, *_, writer), label in zip(rows, ["cat", "dog"], strict=False)
        ]
        super().create_store(training_rows + rows[2:])
        self.train_run("a", {})

    @rule(commands=st.lists(train_commands, min_size=1, max_size=2))
    def train_runs(self, commands):
        for command in commands:
            self.train_run(**command)
            self.check_runs()

    @rule(replaces=st.booleans(), change=st.none() | train_commands)
    def combine_runs(self, replaces, change):
        self.extract_missing_features()
        if "b" not in self.runs:
            self.train_run("b", {"seed": 1})
        for command in [None, change] if change else [None]:
            if command:
                self.train_run(**command | {"replaces": True})
            if set(MEMBERS) <= set(self.list_finished_runs()):
                self.combine_members(replaces)

    @precondition(lambda self: "d0" in self.view and self.can_split())
    @rule(commands=st.lists(job_commands, min_size=1, max_size=2))
    def run_jobs(self, commands):
        for command in commands:
            self.run_job_file(*command)

    @precondition(lambda self: self.list_finished_runs())
    @rule(data=st.data(), split=st.sampled_from(["test", "val"]))
    def evaluate_run(self, data, split):
        self.extract_missing_features()
        name = data.draw(st.sampled_from(self.list_finished_runs()))
        run = self.runs[name]
        has_folds = "fold" in self.store.drawings().collect_schema()
        try:
            candidates = select_split(self.view, run.options | ({} if has_folds else {"fold": None}), split)
        except StoreError:
            candidates = {}
        scored = [drawing for key, drawing in candidates.items() if not run.is_excluded(key, drawing.ink, split)]
        if not scored:
            with pytest.raises(StoreError):
                pipeline.evaluate(self.out / name, self.store_path, split=split)
            return
        evaluation = pipeline.evaluate(self.out / name, self.store_path, split=split)
        assert sorted(evaluation.predictions.select("id", "label").rows()) == sorted((d.id, d.label) for d in scored)
        assert evaluation.metrics["seen_in_training"] == len(candidates) - len(scored)
        if scored_writers := {drawing.writer for drawing in scored} - {None}:
            trained_count = len(scored_writers & run.list_trained_writers(self.view))
            assert evaluation.metrics["writers"] == {"scored": len(scored_writers), "trained_on": trained_count}

    @invariant()
    def check_store(self):
        """Hypothesis calls invariants in no defined order, and the runs are compared with the updated `view`."""
        super().check_store()
        self.check_runs()

    def check_runs(self):
        snapshot = self.store.snapshot()
        drawings = snapshot.scan_table("drawings").collect()
        for name, expected in self.runs.items():
            run = Run.read(Directory.from_path(self.out / name))
            assert run.record.options.model_dump(include=set(DEFAULT_OPTIONS)) == expected.options
            assert (run.record.classes, run.record.is_finished) == (expected.classes, expected.is_finished)
            excluded_ids = {d.id for key, d in self.view.items() if expected.is_excluded(key, d.ink, "test")}
            assert set(find_training_overlap(run.read_lineage(), snapshot, drawings, "test").ids) == excluded_ids


@pytest.fixture
def foreign_run(tmp_path):
    """A run of another store, whose drawings have the same ids as those of the state machine."""
    drawings = [Drawing(get_ink(ink), id, *values) for id, (ink, *values) in zip(IDS, FOREIGN_DRAWINGS, strict=False)]
    pipeline.extract(write_ndjson(tmp_path / "foreign.ndjson", drawings), tmp_path / "store", features="geometry")
    return train_in_process("gru", tmp_path / "store", tmp_path / "run", **TINY)


def test_command_sequences_follow_rules(foreign_run):
    def create_machine():
        return RunMachine(foreign_run)

    if "RULES_SEED" in os.environ:
        create_machine = seed(int(os.environ["RULES_SEED"]))(create_machine)
    run_state_machine_as_test(create_machine, settings=create_settings(default_sequences=8))
