"""The options of `extract`."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from pipeline.ingestion.options import IngestOptions
from pipeline.options import (
    DeviceOption,
    NameListOption,
    PathListOption,
    PathOption,
    TrustOptions,
    WhereOption,
)


def _normalize_frames(value: object) -> object:
    """Convert a count to text, the only type in which the command line can pass all three forms."""
    text = str(value)
    if value is not None and text not in ("last", "all") and not (text.isdecimal() and 1 <= int(text) <= 10**6):
        raise ValueError(f'"{text}" is not last, all or a number of frames from 1 to 1,000,000')
    return None if value is None else text


class ExtractOptions(IngestOptions, TrustOptions):
    sources: PathListOption = Field([], description="Files, directories, globs, archives or URLs to ingest first.")
    features: NameListOption = Field(
        [],
        description="A feature type, such as geometry, timm:NAME or hf:ORG/MODEL, or the name of a feature set in the "
        "store. Default: the store's only feature set, or alexnet.",
    )
    name: str | None = Field(None, description="Name of the feature set in the store. Default: its feature type.")
    weights: PathOption | None = Field(
        None,
        description="The network's weights: imagenet or pretrained, random, a .safetensors or .pth state dict, a .pt2 "
        "program, or a run. Default: the stored weights, or the published ones.",
    )
    frames: Annotated[str | int | None, BeforeValidator(_normalize_frames)] = Field(
        None,
        description="The strokes of each drawing that get a row: all, last, or a number N for the first at which 1/N, "
        "2/N, ... of the strokes are drawn. Default: the stored value, or all.",
    )
    layer: str | None = Field(
        None,
        min_length=1,
        description="The module of the network that gives the features, such as layer3. "
        "A feature map is averaged over its positions. Default: the stored value, or the last.",
    )
    size: int | None = Field(
        None,
        ge=32,
        le=1024,
        description="Side of the image in pixels. Default: the stored value, or the network's own, usually 224.",
    )
    line_width: float | None = Field(
        None,
        ge=1,
        le=64,
        description="Line width in pixels. Default: the stored value, or in proportion to the size: "
        "at 224, 4.5 for most networks and 2.5 for hf models.",
    )
    span: float | None = Field(
        None,
        gt=0,
        le=1,
        description="Fraction of the image's side that a drawing fills. Default: the stored value, or 0.9.",
    )
    fit: Literal["drawing", "prefix"] | None = Field(
        None,
        description="Scale each image to the finished drawing, or to the strokes so far (prefix). "
        "Default: the stored value, or drawing.",
    )
    variants: int | None = Field(
        None,
        ge=0,
        le=100,
        description="Number of augmented copies of each training drawing. Default: the stored value, or 0.",
    )
    mirror: bool | None = Field(
        None,
        description="Mirror every other variant. Do so only if no class is the mirror image of another. "
        "Default: the stored value, or no.",
    )
    replace: bool = Field(
        False, description="Replace a feature set of that name that has other settings, once the new rows are complete."
    )
    where: WhereOption = Field(
        None, description="Compute only the shards that hold the drawings which meet this SQL condition."
    )
    device: DeviceOption = "auto"
    engine: Literal["auto", "dense"] = Field(
        "auto", description="How networks are computed. auto chooses the fastest engine, and dense is plain torch."
    )

    def resolve_frames(self, stored: int | None) -> int | None:
        """Return the number of frames of each drawing, or None for all. `stored` applies if `frames` is omitted."""
        if self.frames is None:
            return stored
        return None if self.frames == "all" else 1 if self.frames == "last" else int(self.frames)
