"""The options of `query`, `show`, `similar` and `export`."""

from typing import Annotated, Literal

from pydantic import Field

from pipeline.options import (
    NameListOption,
    PathListOption,
    PathOption,
    ReplaceOption,
    StoreOptions,
    TrustOptions,
    WhereOption,
)
from pipeline.sources.options import ReadOptions

FeatureNameOption = Annotated[
    str | None,
    Field(
        description="The feature set to use. Default: the store's only one, alexnet, or the only one from a network."
    ),
]


class QueryOptions(StoreOptions):
    sql: str = Field(description="SQL over the tables drawings, strokes and rejects.")
    format: Literal["table", "csv", "json", "parquet"] | None = Field(
        None, description="Output format. Default: the extension of --out, or table."
    )
    out: PathOption | None = Field(None, description="The file to write. Default: stdout.")
    replace: ReplaceOption = False


class ShowOptions(StoreOptions):
    id: str | None = Field(None, description="The drawing to show. Default: a contact sheet of many.")
    where: WhereOption = None
    limit: int = Field(60, ge=1, le=1000, description="Maximum number of images, selected at even intervals.")
    features: FeatureNameOption = None
    colour: Literal["stroke_label", "stroke_class", "stroke_group"] | None = Field(
        None, description="The column that colours strokes. Default: stroke_label, or stroke_class if that is empty."
    )
    out: PathOption | None = Field(None, description="A .png, .svg, .pdf or .jpg file. Default: ID.png, or sheet.png.")
    replace: ReplaceOption = False


class SimilarOptions(ReadOptions, TrustOptions, StoreOptions):
    queries: PathListOption = Field([], description="Ids in the store, or one source of drawings.")
    text: NameListOption = Field(
        [], description="A description to search for instead, such as 'a cat'. Needs an image-text feature set."
    )
    top: int = Field(10, ge=1, description="Number of neighbours for each query.")
    strokes: int | None = Field(None, ge=1, description="Use only the query's first N strokes. Default: all.")
    partial: bool = Field(False, description="Also search the stored frames of unfinished drawings.")
    where: WhereOption = None
    features: FeatureNameOption = None
    picture: PathOption | None = Field(
        None, description="Draw the result in a .png, .svg, .pdf or .jpg. Default: none."
    )
    replace: ReplaceOption = False


class ExportOptions(TrustOptions, StoreOptions):
    store: PathOption = Field(description="The directory or URL of a store or a run.")
    out: PathOption = Field(
        description="A .parquet, .ndjson or .npy file, or a directory for SVG. For a run, an .onnx file."
    )
    format: Literal["parquet", "ndjson", "npy", "svg"] | None = Field(
        None, description="Output format. Default: the extension of --out."
    )
    where: WhereOption = None
    features: NameListOption = Field([], description="A feature set to include in Parquet or .npy.")
    embeddings: bool = Field(
        False, description="Write one row per drawing, with the finished drawing's vector, instead of one per stroke."
    )
    replace: ReplaceOption = False
