"""The options of `combine`."""

from pydantic import Field

from pipeline.options import DeviceOption, ExecutionOptions, PathListOption, PathOption, TrustOptions


class CombineOptions(ExecutionOptions, TrustOptions):
    runs: PathListOption = Field(min_length=1, description="Finished runs with the same classes.")
    out: PathOption = Field(description="The new run's directory.")
    store: PathOption | None = Field(
        None, description="The store on whose validation split the weights are fitted. Default: the first run's own."
    )
    replace: bool = Field(False, description="Replace a run that is corrupt, or was made from other runs or data.")
    device: DeviceOption = "auto"
