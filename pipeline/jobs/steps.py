"""Job files: reading and validating their steps, and resolving their paths."""

import fnmatch
import os
import tomllib
from pathlib import Path
from typing import Any, NamedTuple

from pipeline.curation.options import AnnotateOptions, SplitOptions
from pipeline.ensembling.options import CombineOptions
from pipeline.errors import UsageError
from pipeline.evaluation.options import EvaluateOptions
from pipeline.extraction.options import ExtractOptions
from pipeline.ingestion.options import IngestOptions
from pipeline.io.urls import is_url
from pipeline.jobs.options import JobOptions
from pipeline.jobs.sweeps import SweepOptions, expand_sweep
from pipeline.options import BaseOptions
from pipeline.training.options import TrainOptions, build_union_options_class

OPTIONS_BY_COMMAND: dict[str, type[BaseOptions]] = {
    "ingest": IngestOptions,
    "extract": ExtractOptions,
    "annotate": AnnotateOptions,
    "split": SplitOptions,
    "train": TrainOptions,
    "combine": CombineOptions,
    "evaluate": EvaluateOptions,
}
DEFAULT_STORE = "store"
_FORWARDED_OPTIONS = {"device", "address", "executor", "trust_code", "workers", "replace"}  # from `run` to each step


class JobFile(BaseOptions):
    description: str = ""
    step: list[dict[str, Any]]


class JobStep(NamedTuple):
    command: str
    options: BaseOptions


def build_job_schema() -> dict[str, Any]:
    """Return the JSON schema of a job file."""
    step_schemas = []
    for command, options_class in OPTIONS_BY_COMMAND.items():
        schema = (build_union_options_class() if command == "train" else options_class).model_json_schema()
        properties = {"command": {"const": command}} | schema["properties"]
        if command == "train":
            properties |= SweepOptions.model_json_schema()["properties"]
        required = [name for name in schema.get("required", []) if name not in ("store", "model")]  # model may be swept
        step_schemas.append(schema | {"properties": properties, "required": ["command", *required]})
    schema = JobFile.model_json_schema()
    schema["properties"]["step"]["items"] = {"oneOf": step_schemas}
    return schema


def plan_steps(job: JobOptions) -> list[JobStep]:
    """Validate every step and resolve its paths, so that an error is found before the first step starts."""
    try:
        job_file = JobFile.from_dict(tomllib.loads(Path(job.job).read_text("utf-8-sig")))
    except (UsageError, ValueError) as error:
        raise UsageError(f"{job.job}: {error}") from None
    steps = []
    run_names: list[str] = []
    for number, table in enumerate(job_file.step, 1):
        try:
            for values in expand_sweep(table) if table.get("command") == "train" else [table]:
                steps.append(_plan_step(values, job, run_names))
                if steps[-1].command in ("train", "combine"):
                    run_names.append(values["out"])
        except UsageError as error:
            raise UsageError(f"{job.job}, step {number}: {error}") from None
    return steps


def _resolve_path(directory: str, path: str) -> str:
    if is_url(path):
        return path
    return directory if path == "." else os.path.join(directory, os.path.expanduser(path))


def _plan_step(table: dict[str, Any], job: JobOptions, run_names: list[str]) -> JobStep:
    """Return the step of one TOML `table`. `run_names` holds the `out` of each earlier run."""
    values = {"store": DEFAULT_STORE} | table
    command = values.pop("command", None)
    if not isinstance(command, str) or command not in OPTIONS_BY_COMMAND:
        raise UsageError(f"command must be one of {', '.join(OPTIONS_BY_COMMAND)}, not {command!r}")
    options_class = OPTIONS_BY_COMMAND[command]
    values = options_class.from_dict(values).model_dump(exclude_unset=True)
    values |= job.model_dump(include=_FORWARDED_OPTIONS & options_class.model_fields.keys(), exclude_defaults=True)
    values |= _resolve_data_paths(values, job) | _resolve_run_paths(values, job, run_names)
    values |= {name: _resolve_path(job.output_directory, values[name]) for name in ("store", "out") if values.get(name)}
    return JobStep(command, options_class.from_dict(values))


def _resolve_data_paths(values: dict[str, Any], job: JobOptions) -> dict[str, Any]:
    """Sources, lists and tables are below --data. If that is a file or the job's one source, it is the source."""
    data = job.data or "."
    paths: dict[str, Any] = {}
    for name in values.keys() & {"table", "classes"}:
        paths[name] = _resolve_path(os.path.dirname(data) if os.path.isfile(data) else data, values[name])
    if sources := values.get("sources"):
        is_named_source = [os.path.basename(data.rstrip("/"))] == sources
        if os.path.isfile(data) or (is_named_source and not os.path.exists(_resolve_path(data, sources[0]))):
            sources = [os.path.abspath(data)]
            data = os.path.dirname(sources[0])
        lists = (pair.split("=", 1) for pair in values.get("split", []))
        paths["sources"] = [_resolve_path(data, source) for source in sources]
        paths["split"] = job.split or [f"{split}={_resolve_path(data, path)}" for split, path in lists]
    return paths


def _resolve_run_paths(values: dict[str, Any], job: JobOptions, run_names: list[str]) -> dict[str, Any]:
    """A run of this job is below --out. Other weights and parents are relative to the job file."""
    paths: dict[str, Any] = {}
    for name in ("weights", "from_"):
        path = values.get(name)
        if path and (name == "from_" or path not in ("imagenet", "random")):
            paths[name] = _resolve_path(job.output_directory if path in run_names else os.path.dirname(job.job), path)
    if values.get("weights") == "imagenet" and job.weights:
        paths["weights"] = job.weights
    if "runs" in values:
        names = [name for pattern in values["runs"] for name in fnmatch.filter(run_names, pattern) or [pattern]]
        paths["runs"] = [_resolve_path(job.output_directory, name) for name in names]
    return paths
