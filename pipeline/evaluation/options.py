"""The options of `evaluate`."""

from pydantic import Field

from pipeline.options import DeviceOption, ExecutionOptions, PathListOption, PathOption, SplitName, TrustOptions


class EvaluateOptions(ExecutionOptions, TrustOptions):
    runs: PathListOption = Field(min_length=1, description="Finished runs.")
    store: PathOption | None = Field(None, description="The store to test on. Default: each run's own.")
    split: SplitName = Field("test", description="The split to score; for a run trained with --fold, that fold's.")
    where: str | None = Field(
        None, description="Score only drawings that meet this SQL condition. Default: the run's own --where."
    )
    by: str | None = Field(
        None,
        description="Also give the score for each value of this column. With writer, the intervals resample writers. "
        "Default: none.",
    )
    curve_drawings: int | None = Field(
        None,
        ge=0,
        description="Number of drawings in the curve of accuracy by completion; 0 omits it. "
        "Default: 500, or 5,000 with --out; fewer or none for slow networks.",
    )
    cached_completion: bool = Field(
        False,
        description="Also give that curve with each prefix fitted to the finished drawing, as stored features are. "
        "It overstates the accuracy of live prediction.",
    )
    out: PathOption | None = Field(
        None, description="A directory for report.html, predictions.parquet and metrics.json. Default: none."
    )
    replace: bool = Field(False, description="Overwrite files of those names that no evaluation wrote.")
    device: DeviceOption = "auto"
