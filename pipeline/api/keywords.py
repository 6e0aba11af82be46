"""The keyword arguments of the Python functions. Generated from the options classes by `make generate`."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

from pipeline.argument_types import PathArgument


class RunKeywords(TypedDict, total=False):
    trust_code: bool
    executor: Literal["auto", "local", "ray"]
    address: str | None
    data: PathArgument | None
    out: PathArgument | None
    split: Mapping[str, PathArgument | Sequence[PathArgument]] | Sequence[str]
    weights: PathArgument | None
    workers: int | None
    replace: bool
    device: Literal["auto", "cpu", "cuda"]


class FetchKeywords(TypedDict, total=False):
    limit: int | None
    mirror: str | None
    replace: bool


class IngestKeywords(TypedDict, total=False):
    text_values: str | Sequence[str]
    columns: Any
    annotations: str | Sequence[str]
    npz_points: Literal["auto", "offsets", "positions"]
    label_from: Literal["file", "directory"] | None
    y_up: bool
    time_unit: Literal["auto", "s", "ms", "us", "ns", "none"]
    stroke_layout: Literal["auto", "rows", "points"]
    keep_background: bool
    keep_outlines: bool
    executor: Literal["auto", "local", "ray"]
    address: str | None
    split: Mapping[str, PathArgument | Sequence[PathArgument]] | Sequence[str]


class ExtractKeywords(TypedDict, total=False):
    trust_code: bool
    text_values: str | Sequence[str]
    columns: Any
    annotations: str | Sequence[str]
    npz_points: Literal["auto", "offsets", "positions"]
    label_from: Literal["file", "directory"] | None
    y_up: bool
    time_unit: Literal["auto", "s", "ms", "us", "ns", "none"]
    stroke_layout: Literal["auto", "rows", "points"]
    keep_background: bool
    keep_outlines: bool
    executor: Literal["auto", "local", "ray"]
    address: str | None
    split: Mapping[str, PathArgument | Sequence[PathArgument]] | Sequence[str]
    features: str | Sequence[str]
    name: str | None
    weights: PathArgument | None
    frames: Any
    layer: str | None
    size: int | None
    line_width: float | None
    span: float | None
    fit: Literal["drawing", "prefix"] | None
    variants: int | None
    mirror: bool | None
    replace: bool
    where: str | None
    device: Literal["auto", "cpu", "cuda"]
    engine: Literal["auto", "dense"]


class TrainKeywords(TypedDict, total=False):
    trust_code: bool
    executor: Literal["auto", "local", "ray"]
    address: str | None
    from_: PathArgument | None
    workers: int
    memory: Any | None
    replace: bool
    device: Literal["auto", "cpu", "cuda"]
    where: str | None
    fold: int | None
    seed: int
    balance: float
    epochs: int | None
    batch_size: int
    optimizer: Literal["adamw", "sgd", "muon"]
    learning_rate: float
    schedule: Literal["one-cycle", "constant"]
    weight_decay: float
    label_smoothing: float
    augment: float
    mirror: bool
    rotate: bool
    partial: float
    dropout: float
    fit: Literal["drawing", "prefix"]
    weights: PathArgument
    size: int
    layer: str | None
    partial_apart: bool
    hidden: int
    scales: Sequence[int]
    channels: int
    samples: int
    features: str | Sequence[str]
    variants: int | None
    layers: int
    input_dropout: float
    loss: Literal["early", "exponential", "linear", "last"] | None
    pooling: Literal["weighted", "last", "max", "mean"]
    classes: PathArgument | None
    name_prior: bool | None
    prompt: str
    target: Literal["stroke_label", "stroke_class"]
    task: Literal["classification", "regression"] | None
    shrinkage: float | None
    wide: bool
    geometry: int


class CombineKeywords(TypedDict, total=False):
    trust_code: bool
    executor: Literal["auto", "local", "ray"]
    address: str | None
    replace: bool
    device: Literal["auto", "cpu", "cuda"]


class EvaluateKeywords(TypedDict, total=False):
    trust_code: bool
    executor: Literal["auto", "local", "ray"]
    address: str | None
    split: Literal["train", "val", "test"]
    where: str | None
    by: str | None
    curve_drawings: int | None
    cached_completion: bool
    out: PathArgument | None
    replace: bool
    device: Literal["auto", "cpu", "cuda"]


class PredictKeywords(TypedDict, total=False):
    trust_code: bool
    executor: Literal["auto", "local", "ray"]
    address: str | None
    text_values: str | Sequence[str]
    columns: Any
    annotations: str | Sequence[str]
    npz_points: Literal["auto", "offsets", "positions"]
    label_from: Literal["file", "directory"] | None
    y_up: bool
    time_unit: Literal["auto", "s", "ms", "us", "ns", "none"]
    stroke_layout: Literal["auto", "rows", "points"]
    keep_background: bool
    keep_outlines: bool
    top_k: int | None
    each_stroke: bool
    svg: PathArgument | None
    inkml: PathArgument | None
    where: str | None
    out: PathArgument | None
    replace: bool
    device: Literal["auto", "cpu", "cuda"]


class SparsifyKeywords(TypedDict, total=False):
    trust_code: bool
    text_values: str | Sequence[str]
    columns: Any
    annotations: str | Sequence[str]
    npz_points: Literal["auto", "offsets", "positions"]
    label_from: Literal["file", "directory"] | None
    y_up: bool
    time_unit: Literal["auto", "s", "ms", "us", "ns", "none"]
    stroke_layout: Literal["auto", "rows", "points"]
    keep_background: bool
    keep_outlines: bool
    out: PathArgument
    confidence: float
    replace: bool
    device: Literal["auto", "cpu", "cuda"]


class ServeKeywords(TypedDict, total=False):
    trust_code: bool
    collect: PathArgument | None
    host: str
    port: int
    device: Literal["auto", "cpu", "cuda"]


class QueryKeywords(TypedDict, total=False):
    format: Literal["table", "csv", "json", "parquet"] | None
    out: PathArgument | None
    replace: bool


class ShowKeywords(TypedDict, total=False):
    where: str | None
    limit: int
    features: str | None
    colour: Literal["stroke_label", "stroke_class", "stroke_group"] | None
    out: PathArgument | None
    replace: bool


class SimilarKeywords(TypedDict, total=False):
    trust_code: bool
    text_values: str | Sequence[str]
    columns: Any
    annotations: str | Sequence[str]
    npz_points: Literal["auto", "offsets", "positions"]
    label_from: Literal["file", "directory"] | None
    y_up: bool
    time_unit: Literal["auto", "s", "ms", "us", "ns", "none"]
    stroke_layout: Literal["auto", "rows", "points"]
    keep_background: bool
    keep_outlines: bool
    text: str | Sequence[str]
    top: int
    strokes: int | None
    partial: bool
    where: str | None
    features: str | None
    picture: PathArgument | None
    replace: bool


class ExportKeywords(TypedDict, total=False):
    trust_code: bool
    format: Literal["parquet", "ndjson", "npy", "svg"] | None
    where: str | None
    features: str | Sequence[str]
    embeddings: bool
    replace: bool


class AuditKeywords(TypedDict, total=False):
    features: str | None
    where: str | None
    min_similarity: float
    to_label: int
    replace: bool


class AnnotateKeywords(TypedDict, total=False):
    clear_empty: bool


class SplitKeywords(TypedDict, total=False):
    by: str | None
    shares: Any | None
    folds: int | None
    seed: int


class DecisionsKeywords(TypedDict, total=False):
    undo: Sequence[int]


class RemoveKeywords(TypedDict, total=False):
    id: str | Sequence[str]
    source: PathArgument | Sequence[PathArgument]
    features: str | Sequence[str]


class DoctorKeywords(TypedDict, total=False):
    executor: Literal["auto", "local", "ray"]
    address: str | None
    benchmark: bool
