"""The options of `doctor`."""

from pydantic import Field

from pipeline.options import ExecutionOptions, PathOption


class DoctorOptions(ExecutionOptions):
    store: PathOption | None = Field(None, description="A store that every node must be able to write to.")
    benchmark: bool = Field(False, description="Measure AlexNet's error and speed on each device of this machine.")
