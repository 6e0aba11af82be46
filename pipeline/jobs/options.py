"""The options of `run`."""

from pathlib import Path

from pydantic import Field

from pipeline.options import DeviceOption, ExecutionOptions, PathOption, SplitListsOption, TrustOptions


class JobOptions(ExecutionOptions, TrustOptions):
    job: PathOption = Field(description="A TOML job file.")
    data: PathOption | None = Field(
        None, description="The directory with the job's sources, lists and tables. Default: the working directory."
    )
    out: PathOption | None = Field(
        None, description="The directory for the job's store, runs and reports. Default: out/JOB."
    )
    split: SplitListsOption = []
    weights: PathOption | None = Field(
        None, description="Weights for the steps that ask for imagenet. Default: imagenet."
    )
    workers: int | None = Field(None, ge=1, description="Number of processes for training. Default: each step's own.")
    replace: bool = Field(False, description="Replace feature sets and runs made with other options or data.")
    device: DeviceOption = "auto"

    @property
    def name(self) -> str:
        return Path(self.job).stem

    @property
    def output_directory(self) -> str:
        return self.out or f"out/{self.name}"
