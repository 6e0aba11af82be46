"""Running job files."""

from __future__ import annotations

import os
from typing import Any, Unpack

from pipeline.api import keywords
from pipeline.argument_types import PathArgument


def run(job: PathArgument, **options: Unpack[keywords.RunKeywords]) -> list[Any]:
    """Run the steps of a job file, skipping those that are up to date. Return each step's result.

    Args:
        job: The TOML file.
        options: The options of `pipeline run`, as keyword arguments.
    """
    from pipeline.jobs.options import JobOptions
    from pipeline.jobs.runner import run_job

    return [result for _, result in run_job(JobOptions.from_dict({"job": job, **options}))]


def demo(folder: PathArgument = "demo") -> list[Any]:
    """Run the whole pipeline on synthetic drawings, with no network. Return each step's result.

    Args:
        folder: The directory for the data, stores and runs.
    """
    from pipeline.jobs.demo import prepare_demo

    return run(**prepare_demo(os.fspath(folder)).model_dump(exclude_unset=True))
