"""Running a job's steps in one session, such that a step with unchanged inputs changes nothing.

`ingest`, `extract`, `train` and `combine` recognise their own results. `annotate`, `split` and `evaluate` act whenever
they are called, so the job keeps a fingerprint for each of those steps in its output directory.
"""

import hashlib
import json
import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib.metadata import version
from typing import Any

from pipeline.curation.annotate import annotate_store
from pipeline.curation.options import AnnotateOptions, SplitOptions
from pipeline.curation.split import split_store
from pipeline.ensembling.combine import combine
from pipeline.ensembling.options import CombineOptions
from pipeline.evaluation.evaluate import OUTPUT_FILES, evaluate, read_evaluations
from pipeline.evaluation.options import EvaluateOptions
from pipeline.evaluation.results import Evaluation
from pipeline.execution.session import open_session
from pipeline.extraction.extract import extract_features
from pipeline.extraction.options import ExtractOptions
from pipeline.ingestion.ingest import ingest_sources
from pipeline.ingestion.options import IngestOptions
from pipeline.io.locations import Directory, Location
from pipeline.jobs.options import JobOptions
from pipeline.jobs.steps import JobStep, plan_steps
from pipeline.runs.record import compute_digest
from pipeline.runs.run import Run
from pipeline.store.snapshot import Snapshot
from pipeline.training.options import TrainOptions
from pipeline.training.train import train

logger = logging.getLogger(__name__)

FINGERPRINTS_DIRECTORY = ".jobs"


def run_job(job: JobOptions) -> Iterator[tuple[JobStep, Any]]:
    """Validate the job file, run its steps, and yield each step with the result of its command."""
    return run_steps(plan_steps(job), job)


def run_steps(steps: Sequence[JobStep], job: JobOptions) -> Iterator[tuple[JobStep, Any]]:
    """Run `steps`, which belong to `job`, and yield each with the result of its command."""
    runner = _StepRunner(job)
    with open_session(job.address, job.executor):
        for number, step in enumerate(steps, 1):
            suffix = f" {step.options.out}" if isinstance(step.options, TrainOptions) else ""
            logger.info(f"\nstep {number} of {len(steps)}: {step.command}{suffix}")
            yield step, runner.run_step(step)


def _hash_file(location: Location) -> str | None:
    """Return None for a missing file, which the step's command reports or writes."""
    try:
        return hashlib.sha256(location.read_all()).hexdigest()
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
        return None


class _StepRunner:
    def __init__(self, job: JobOptions) -> None:
        self.directory = Directory.from_path(job.output_directory) / FINGERPRINTS_DIRECTORY
        self.file_name = f"{job.name}.json"
        self.fingerprints: dict[str, str] = {}  # by step key, such as "annotate 2" for the second annotate step
        with suppress(FileNotFoundError, NotADirectoryError, ValueError):
            self.fingerprints = dict(json.loads(self.directory.read_bytes(self.file_name)))
        self.command_counts = Counter[str]()
        self.decisions: list[tuple[str, str, object]] = []  # the store, command and inputs of earlier steps

    def run_step(self, step: JobStep) -> Any:
        self.command_counts[step.command] += 1
        key = f"{step.command} {self.command_counts[step.command]}"
        match options := step.options:
            case IngestOptions():
                result = extract_features(options) if isinstance(options, ExtractOptions) else ingest_sources(options)
                for split, path in (pair.split("=", 1) for pair in options.split):
                    self.decisions.append((options.store, "list", [split, _hash_file(Location.from_path(path))]))
                return result
            case AnnotateOptions() | SplitOptions():
                return self._curate_store(key, step.command, options)
            case TrainOptions():
                return train(options, is_job_step=True)
            case CombineOptions():
                return combine(options)
        assert isinstance(options, EvaluateOptions)
        return self._evaluate_runs(key, options)

    def _write_fingerprint(self, key: str, fingerprint: str) -> None:
        if self.fingerprints.get(key) != fingerprint:
            self.fingerprints[key] = fingerprint
            self.directory.write_bytes(self.file_name, json.dumps(self.fingerprints, indent=1).encode())

    def _curate_store(self, key: str, command: str, options: AnnotateOptions | SplitOptions) -> Any:
        """Apply the step unless the store has already recorded it and its fingerprint is unchanged.

        The latest decision wins, so the fingerprint covers the earlier steps that this one must override. A changed
        annotation does not repeat a split, which would move drawings that have been trained on.
        """
        inputs = options.model_dump(exclude={"store", "table"}, exclude_defaults=True)
        if isinstance(options, AnnotateOptions):
            inputs["table"] = _hash_file(Location.from_path(options.table))
        self.decisions.append((options.store, command, inputs))
        fingerprint = compute_digest(
            [
                (earlier_command, earlier_inputs)
                for store, earlier_command, earlier_inputs in self.decisions
                if store == options.store and (command, earlier_command) != ("split", "annotate")
            ]
        )
        is_unchanged = self.fingerprints.get(key, fingerprint) == fingerprint
        result: Any
        if isinstance(options, AnnotateOptions):
            result = annotate_store(
                options.store, options.table, clear_empty=options.clear_empty, skip_if_recorded=is_unchanged
            )
        else:
            result = split_store(options, skip_if_recorded=is_unchanged)
        self._write_fingerprint(key, fingerprint)
        return result

    def _evaluate_runs(self, key: str, options: EvaluateOptions) -> list[Evaluation]:
        """Reuse the report if it is unchanged and has the same inputs. Without `out`, there is no report to reuse."""
        if options.out is None:
            return evaluate(options)
        directory = Directory.from_path(options.out)
        runs = [Run.open_finished(path) for path in options.runs]
        inputs = _describe_evaluation_inputs(options, runs)

        def compute_fingerprint() -> str:
            return compute_digest([inputs, [_hash_file(directory.locate(name)) for name in OUTPUT_FILES]])

        if self.fingerprints.get(key) == compute_fingerprint():
            logger.info(f"{directory} is already evaluated")
            return read_evaluations(directory, runs)
        results = evaluate(options)
        self._write_fingerprint(key, compute_fingerprint())
        return results


def _describe_evaluation_inputs(options: EvaluateOptions, runs: list[Run]) -> list[object]:
    assert options.store is not None  # a job gives every step a store
    snapshot = Snapshot.read_latest(Directory.from_path(options.store))
    return [
        version("stroke-pipeline"),
        options.model_dump(mode="json", exclude={"out", "device", "address", "executor", "trust_code", "replace"}),
        [run.compute_fingerprint() for run in runs],
        snapshot.manifest.store_id,
        [part.crc32 for part in snapshot.manifest.tables["drawings"]],
    ]
