"""The options of `predict`, `sparsify`, and `export` of a run."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from pipeline.options import (
    DeviceOption,
    ExecutionOptions,
    PathListOption,
    PathOption,
    ReplaceOption,
    TrustOptions,
    WhereOption,
)
from pipeline.sources.options import ReadOptions

SOURCE_ONLY_FIELDS = frozenset({"each_stroke", "svg", "inkml", *ReadOptions.model_fields})
STORE_ONLY_FIELDS = frozenset({"where", "address"})

RunOption = Annotated[PathOption, Field(description="A finished run.")]


class PredictOptions(ReadOptions, ExecutionOptions, TrustOptions):
    run: RunOption
    sources: PathListOption = Field(
        [], description="Files of drawings, or a directory of photographs of a growing drawing."
    )
    top_k: int | None = Field(
        None,
        ge=1,
        description="Number of top labels in a sketch's guesses. Default: 5 in JSON, none in text and --out.",
    )
    each_stroke: bool = Field(False, description="Also give a sketch's prediction after every stroke.")
    svg: PathOption | None = Field(None, description="A directory for SVG pages coloured by label. Default: none.")
    inkml: PathOption | None = Field(None, description="A directory for labelled InkML pages. Default: none.")
    store: PathOption | None = Field(None, description="Label a store's drawings instead of sources. Default: none.")
    where: WhereOption = None
    out: PathOption | None = Field(None, description="A .parquet or .csv file to write. Required with --store.")
    replace: ReplaceOption = False
    device: DeviceOption = "auto"

    @property
    def table_format(self) -> Literal["csv", "parquet"]:
        """The format of `out`."""
        return "csv" if (self.out or "").lower().endswith(".csv") else "parquet"

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        if bool(self.sources) == bool(self.store):
            raise ValueError("name either the sources to label or a --store")
        for name in sorted(SOURCE_ONLY_FIELDS if self.store else STORE_ONLY_FIELDS):
            if getattr(self, name) != type(self).model_fields[name].default:
                raise ValueError(f"--{name.replace('_', '-')} is for {'sources' if self.store else '--store'} only")
        if (self.store or self.out) and not (self.out or "").lower().endswith((".parquet", ".csv")):
            raise ValueError("--out must name a file that ends in .parquet or .csv, and --store needs it")
        return self


class SparsifyOptions(ReadOptions, TrustOptions):
    run: PathOption = Field(description="A finished run of a sketch model.")
    source: PathOption = Field(description="A file, directory or archive of sketches.")
    out: PathOption = Field("sparse", description="A directory for the SVG files.")
    confidence: float = Field(0.5, ge=0, le=1, description="Minimum probability of the label on the strokes kept.")
    replace: ReplaceOption = False
    device: DeviceOption = "auto"


class ExportRunOptions(TrustOptions):
    run: PathOption = Field(description="A finished run of a sketch model.")
    out: PathOption = Field(pattern=r"(?i)\.onnx$", description="The .onnx file to write.")
    replace: ReplaceOption = False
