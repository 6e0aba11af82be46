"""Kills `extract` at seeded points, and checks the store afterwards. Run: python -m tests.faults.soak [KILL_COUNT]"""

import os
import random
import shutil
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from polars.testing import assert_frame_equal

import pipeline
from pipeline.execution.session import open_session
from pipeline.io.locations import Directory
from pipeline.store.maintenance.verification import verify_store
from tests.factories import make_drawing, read_store_contents, write_ndjson
from tests.faults.processes import CHILD_TITLE, TASK_TITLE, filter_by_title, kill_processes, start_command, wait_until

KILL_TARGETS = ("driver", "worker", "all processes")
FEATURES = ["geometry", "pairs"]
FEATURE_OPTIONS = [f"--features={name}" for name in FEATURES]


def count_files(directory):
    return sum(len(names) for *_, names in os.walk(directory))


class Soak:
    def __init__(self, directory):
        self.directory = directory
        self.source = directory / "data"
        for file_index in range(4):
            seeds = range(1000 * file_index, 1000 * file_index + 500)
            drawings = (make_drawing(seed, label=str(seed % 3), stroke_count=20) for seed in seeds)
            write_ndjson(self.source / f"{file_index}.ndjson", drawings)
        pipeline.extract(self.source, directory / "reference", features=FEATURES)
        self.expected = read_store_contents(directory / "reference", *FEATURES)

    def kill_and_resume(self, seed):
        """Return what was killed, and the stage that the store had reached."""
        target = KILL_TARGETS[seed % len(KILL_TARGETS)]
        store = self.directory / f"store{seed}"
        self._kill_extraction(store, target, "local" if seed % 2 else "ray", random.Random(seed))
        stage = self._check_and_resume(store)
        shutil.rmtree(store)
        return target, stage

    def _kill_extraction(self, store, target, executor, rng):
        # Progress, not elapsed time, decides, so that the kill falls within the work on any machine.
        file_count = rng.choice([rng.randint(3, 22), rng.randint(22, 170)])
        with start_command(
            "extract", self.source, "--store", store, *FEATURE_OPTIONS, "--executor", executor
        ) as command:
            wait_until(lambda: command.poll() is not None or count_files(store) >= file_count)
            time.sleep(rng.uniform(0, 0.03))
            if target == "worker":
                titles = TASK_TITLE, "ray::IDLE", CHILD_TITLE
                workers = [process for title in titles for process in filter_by_title(command.list_processes(), title)]
                kill_processes(workers[:1])
                command.wait_for_exit()
            else:
                kill_processes([command] if target == "driver" else command.list_processes())
                wait_until(lambda: not command.list_processes(), 90)

    def _check_and_resume(self, store):
        contents = read_store_contents(store, *pipeline.open(store).feature_sets)
        assert len(contents) in (0, len(self.expected))
        assert not verify_store(Directory.from_path(store)).damaged
        stored_count = 0
        for name in set(FEATURES) & set(contents.columns):
            is_stored = contents[name].is_not_null()
            assert contents[name].filter(is_stored).equals(self.expected[name].filter(is_stored))
            stored_count += is_stored.sum()
        resumed = pipeline.extract(self.source, store, features=FEATURES)
        assert resumed.computed == len(FEATURES) * len(self.expected) - stored_count
        assert_frame_equal(read_store_contents(store, *FEATURES), self.expected)
        return "ingesting" if contents.is_empty() else "extracting" if resumed.computed else "finished"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory, open_session():
        soak = Soak(Path(temporary_directory))
        outcomes = Counter(map(soak.kill_and_resume, range(int(sys.argv[1]) if sys.argv[1:] else 50)))
    for (target, stage), count in sorted(outcomes.items()):
        print(f"{count} kills of {target} left the store {stage}; each resumed to the reference result")
