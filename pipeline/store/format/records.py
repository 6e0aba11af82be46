"""The JSON records of a store: the manifest and what it contains."""

import hashlib
import json
import secrets
import zlib
from typing import Annotated, Any, Literal, Self, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, Field

from pipeline.errors import VersionError

FORMAT_VERSION = 3
SHARD_ROWS = 1024

TableName = Literal[
    "drawings",
    "strokes",
    "channels",
    "inks",
    "variants",
    "sources",
    "rejects",
    "source_records",
    "overrides",
    "assignments",
]
ColumnType = Literal["bool", "int", "float", "text"]


class FrozenRecord(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    def replace(self, **changes: Any) -> Self:
        """Return a copy with other values in some fields."""
        return self.model_copy(update=changes)


def check_format_version(fields: Any, description: str, supported_version: int) -> None:
    """Raise VersionError if the parsed JSON `fields` has a `format_version` above `supported_version`."""
    version = fields.get("format_version") if isinstance(fields, dict) else None
    if isinstance(version, int) and version > supported_version:
        raise VersionError(
            f"{description} has format version {version}, and this release reads up to {supported_version}. "
            "Upgrade stroke-pipeline."
        )


def compute_checksum(fields: dict[str, Any]) -> int:
    """Return the CRC-32 of the compact JSON of `fields`, with sorted keys and without the key `crc32`."""
    content = {name: value for name, value in fields.items() if name != "crc32"}
    return zlib.crc32(json.dumps(content, sort_keys=True, separators=(",", ":")).encode())


class TablePart(FrozenRecord):
    """An immutable Parquet file."""

    path: str
    rows: int
    crc32: int
    row_range: tuple[int, int] | None = None  # half-open range of `row`, in the strokes and channels tables


class RenderSettings(FrozenRecord):
    size: int
    line_width: float
    span: float
    fit: Literal["drawing", "prefix"]


class FeatureDefinition(FrozenRecord):
    """Everything that determines the values of a feature set, and nothing else."""

    kind: str
    version: int
    width: int
    dtype: Literal["float16", "float32"]
    rendering: RenderSettings | None = None
    weights: str | None = None  # SHA-256 of the tensors
    layer: str | None = None  # the network's module whose output is taken, if not its last
    frames: int | None = None  # the number of selected frames of each drawing; None selects all
    reads_channels: bool = False  # if so, an ink is computed again when its channels change

    @property
    def identity(self) -> str:
        text = json.dumps(self.model_dump(exclude_defaults=True), sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()


class FeatureSet(FrozenRecord):
    definition: FeatureDefinition
    path: str  # of its Zarr array
    weights_origin: str | None = None  # as the user named them
    weights_file: str | None = None  # absent for seeded weights, which are generated again
    extracted: list[tuple[int, int]] = []  # ranges of committed shards, so that their loss is detected
    failed: list[int] = []  # the first row of each ink that could not be computed, or whose channels changed since


class ShardCommit(FrozenRecord):
    """Written after its shard. Each block has its own checksum, so that a byte range can be verified alone."""

    size: int
    block_size: int
    crc32: list[int]


class UserColumn(FrozenRecord):
    """A user column of the drawings table."""

    type: ColumnType
    per_stroke: bool = False  # if so, the table holds a list with an entry for each stroke


class BaseDecision(FrozenRecord):
    """A command whose effect lasts. Its values for single drawings are in the table `overrides` or `assignments`."""

    number: int = 0  # increases with time; the higher number has precedence


class ListDecision(BaseDecision):
    """A split list."""

    kind: Literal["list"] = "list"
    split: str
    path: str
    digest: str  # of its lines
    line_count: int
    sources: list[str]  # that it was given with


class AnnotateDecision(BaseDecision):
    """An annotation table."""

    kind: Literal["annotate"] = "annotate"
    path: str | None = None  # None for a data frame
    digest: str  # of its rows in the overrides table
    table_digest: str | None = None  # of the table as it was given
    drawing_count: int
    column_names: list[str]
    user_columns: dict[str, UserColumn]


class RemoveDecision(BaseDecision):
    """A removal by id."""

    kind: Literal["remove"] = "remove"
    drawing_count: int
    example_ids: list[str]


class SplitDecision(BaseDecision):
    """An assignment of all drawings to splits."""

    kind: Literal["split"] = "split"
    ratios: list[int]  # of train, val and test
    by: str | None = None  # the column whose equal values form a group
    seed: int | None = None


class FoldsDecision(BaseDecision):
    """An assignment of all drawings to folds."""

    kind: Literal["folds"] = "folds"
    fold_count: int
    by: str | None = None
    seed: int | None = None


class ReadOptionsDecision(BaseDecision):
    """The reading options of some sources."""

    kind: Literal["options"] = "options"
    options: dict[str, Any]
    sources: list[str]


class MigrationDecision(BaseDecision):
    """Values of unknown origin, which a migration preserved."""

    kind: Literal["migration"] = "migration"
    description: str


Decision = (
    ListDecision
    | AnnotateDecision
    | RemoveDecision
    | SplitDecision
    | FoldsDecision
    | ReadOptionsDecision
    | MigrationDecision
)
DecisionType = TypeVar("DecisionType", bound=BaseDecision)


class Manifest(FrozenRecord):
    """The complete state of a store. The manifest with the highest number is the current one."""

    format_version: int = FORMAT_VERSION
    store_id: str = Field(default_factory=lambda: secrets.token_hex(16))  # independent of the store's path
    number: int = 0
    shard_rows: int = SHARD_ROWS
    next_row: int = 0  # a row is never allocated twice
    tables: dict[TableName, list[TablePart]] = {table: [] for table in get_args(TableName)}
    features: dict[str, FeatureSet] = {}
    pending_features: dict[str, FeatureSet] = {}  # incomplete replacements, which readers do not see
    variants: int = 0  # for each training sketch
    mirror: bool = False  # whether variants with odd numbers are mirrored
    columns: dict[str, UserColumn] = {}
    decisions: list[Annotated[Decision, Field(discriminator="kind")]] = []  # oldest first
    next_decision: int = 1
    crc32: int = 0  # see compute_checksum

    @property
    def all_feature_sets(self) -> list[FeatureSet]:
        """The current and the pending feature sets."""
        return [*self.features.values(), *self.pending_features.values()]

    @property
    def all_parts(self) -> list[TablePart]:
        return [part for parts in self.tables.values() for part in parts]

    def allocate_rows(self, count: int) -> Self:
        """Allocate `count` rows. The next ones start on a shard boundary, since a committed shard is immutable."""
        return self.replace(next_row=-(-(self.next_row + count) // self.shard_rows) * self.shard_rows)

    def with_tables(self, **tables: list[TablePart]) -> Self:
        """Return a copy in which the named tables have these parts."""
        return self.replace(tables=self.tables | tables)

    def with_feature_set(self, features: FeatureSet) -> Self:
        """Return a copy in which `features` replaces each current or pending feature set that has its path."""

        def substitute(named: dict[str, FeatureSet]) -> dict[str, FeatureSet]:
            return {name: features if old.path == features.path else old for name, old in named.items()}

        return self.replace(features=substitute(self.features), pending_features=substitute(self.pending_features))

    def get_decisions(self, decision_type: type[DecisionType]) -> list[DecisionType]:
        """Return the decisions of one type, oldest first."""
        return [decision for decision in self.decisions if isinstance(decision, decision_type)]

    def get_latest_decision(self, decision_type: type[DecisionType]) -> DecisionType | None:
        return next(reversed(self.get_decisions(decision_type)), None)
