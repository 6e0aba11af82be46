"""The data types that all stages share."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pipeline.errors import BadRecord

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]
Mask = NDArray[np.bool_]
Scalar = str | int | float | bool

SPLITS = ("train", "val", "test")
TEXT = "text"
NON_TEXT = "non-text"

# Optional values for each point, in the units of their source.
CHANNELS = ("pressure", "tilt_x", "tilt_y", "azimuth", "altitude")

# Columns of `drawings()`, `strokes()` and the store's tables. No user column can have one of these names.
RESERVED_COLUMNS = frozenset(
    {"id", "label", "split", "n_strokes", "source", "recognized", "countrycode", "row", "ink", "key", "file"}
    | {"stroke_labels", "stroke_classes", "stroke", "x", "y", "t", "stroke_label", "stroke_class", "variant"}
    | {"stroke_group", "stroke_groups", "stable_id", *CHANNELS}
)

MAX_STROKE_POINTS = 1_000_000
MAX_DRAWING_POINTS = 5_000_000
MAX_STROKES = 100_000
MAX_COORDINATE = 1e15


def check_stroke_count(count: int) -> None:
    """Raise `BadRecord` unless `count` is between 1 and MAX_STROKES."""
    if not count:
        raise BadRecord("the drawing has no strokes")
    if count > MAX_STROKES:
        raise BadRecord(f"the drawing has {count:,} strokes; the limit is {MAX_STROKES:,}")


@dataclass(slots=True, eq=False)
class Ink:
    """The points of one drawing. Stroke i is `points[:, offsets[i]:offsets[i + 1]]`."""

    points: Floats  # rows x, y and optionally t, in seconds from the first point
    offsets: Indices
    channels: dict[str, Floats] = field(default_factory=dict)  # one value for each point; NaN where it is unknown

    @classmethod
    def from_points(
        cls, points: NDArray[Any], lengths: Sequence[int], channels: Mapping[str, ArrayLike] | None = None
    ) -> Self:
        """Validate the points of a drawing, and raise `BadRecord` if they are invalid.

        Args:
            points: Rows x, y and optionally t in seconds. The array is modified in place and kept.
            lengths: The number of points in each stroke.
            channels: For names in CHANNELS, one value for each point. A channel with only NaN is omitted.
        """
        check_stroke_count(len(lengths))
        if 0 in lengths:
            raise BadRecord(f"stroke {lengths.index(0) + 1} has no points")
        point_count = points.shape[1]
        if point_count > MAX_STROKE_POINTS and (max_length := max(lengths)) > MAX_STROKE_POINTS:
            stroke = lengths.index(max_length) + 1
            raise BadRecord(f"stroke {stroke} has {max_length:,} points; the limit is {MAX_STROKE_POINTS:,}")
        if point_count > MAX_DRAWING_POINTS:
            raise BadRecord(f"the drawing has {point_count:,} points; the limit is {MAX_DRAWING_POINTS:,}")
        offsets = np.fromiter(accumulate(lengths, initial=0), np.int64, len(lengths) + 1)
        if not np.maximum.reduce(np.abs(points), None) <= MAX_COORDINATE:
            point, axis = np.argwhere(~(np.abs(points.T) <= MAX_COORDINATE))[0]
            raise BadRecord(
                f"stroke {np.searchsorted(offsets, point, 'right')} has {'xyt'[axis]} = "
                f"{points[axis, point]}; values must be finite and within ±{MAX_COORDINATE:g}"
            )
        if len(points) == 3:
            points[2] -= points[2, 0]
        points += 0.0  # -0.0 becomes 0.0, so that equal ink has equal bytes
        return cls(points, offsets, _validate_channels(channels, point_count) if channels else {})

    @classmethod
    def from_strokes(
        cls,
        strokes: Sequence[Sequence[Sequence[float] | Floats] | Floats],
        channels: Mapping[str, Sequence[Sequence[float | None] | Floats | None]] | None = None,
    ) -> Self:
        """Validate the strokes of a drawing, and raise `BadRecord` if they are invalid.

        Args:
            strokes: `(xs, ys)` or `(xs, ys, seconds)` for each stroke. Time is kept if every stroke has it.
            channels: For names in CHANNELS, a list for each stroke with a value for each point. None means unknown.
        """
        for number, stroke in enumerate(strokes, 1):
            if len(stroke) not in (2, 3):
                raise BadRecord(f"stroke {number} has {len(stroke)} rows; expected x, y and optionally t")
            for name, values in () if isinstance(stroke, np.ndarray) else zip("yt", stroke[1:], strict=False):
                if len(values) != len(stroke[0]):
                    raise BadRecord(f"stroke {number} has {len(stroke[0])} x values but {len(values)} {name} values")
        row_count = min(map(len, strokes), default=2)
        arrays = [np.asarray(stroke[:row_count], np.float64) for stroke in strokes]
        points = np.concatenate([np.empty((row_count, 0)), *arrays], axis=1)
        lengths = [array.shape[1] for array in arrays]
        flat_channels = {name: flatten_channel(name, lists, lengths) for name, lists in (channels or {}).items()}
        return cls.from_points(points, lengths, flat_channels)

    @property
    def n_strokes(self) -> int:
        return len(self.offsets) - 1

    def split_strokes(self) -> list[Floats]:
        """Return a view of `points` for each stroke."""
        return np.split(self.points, self.offsets[1:-1], axis=1)

    def get_stroke_indices(self) -> Indices:
        """Return the index of each point's stroke."""
        return np.repeat(np.arange(self.n_strokes), np.diff(self.offsets))

    def get_prefix(self, n_strokes: int) -> "Ink":
        """Return a view of the first `n_strokes` strokes."""
        stop = self.offsets[n_strokes]
        channels = {name: values[:stop] for name, values in self.channels.items()}
        return Ink(self.points[:, :stop], self.offsets[: n_strokes + 1], channels)

    def compute_digest(self) -> str:
        """Return the content hash of the points and offsets, without channels. Stores depend on its exact value."""
        header = self.n_strokes.to_bytes(8, "little")
        return hashlib.sha256(header + self.offsets.tobytes() + self.points.tobytes()).hexdigest()[:32]


def flatten_channel(name: str, strokes: Sequence[Any], lengths: Sequence[int]) -> Floats:
    """Concatenate the values of channel `name` in `strokes`, which have `lengths` points. None becomes NaN."""
    if len(strokes) != len(lengths):
        raise BadRecord(f"{name} must have a list for each of the {len(lengths)} strokes, not {len(strokes)}")
    arrays = [np.empty(0)]
    for number, (values, length) in enumerate(zip(strokes, lengths, strict=True), 1):
        try:
            arrays.append(np.full(length, np.nan) if values is None else np.asarray(values, np.float64).reshape(length))
        except (TypeError, ValueError):
            raise BadRecord(f"stroke {number} must have a {name} number for each of its {length} points") from None
    return np.concatenate(arrays)


def _validate_channels(channels: Mapping[str, ArrayLike], point_count: int) -> dict[str, Floats]:
    arrays = {name: np.asarray(values, np.float64) for name, values in channels.items()}
    for name, values in arrays.items():
        if name not in CHANNELS:
            raise BadRecord(f'"{name}" is not a channel; expected one of {", ".join(CHANNELS)}')
        if values.shape != (point_count,):
            raise BadRecord(f"the drawing has {point_count} points but {values.size} {name} values")
        if (np.abs(values) > MAX_COORDINATE).any():
            raise BadRecord(f"{name} values must be finite and within ±{MAX_COORDINATE:g}")
    return _drop_empty_channels(arrays)


def _drop_empty_channels(channels: Mapping[str, Floats]) -> dict[str, Floats]:
    return {name: values for name, values in channels.items() if not np.isnan(values).all()}


def _concat_channels(parts: Sequence[Mapping[str, Floats]], point_offsets: Sequence[int]) -> dict[str, Floats]:
    """Concatenate the channels of `parts`, with NaN where a part does not have a channel."""
    channels = {name: np.full(point_offsets[-1], np.nan) for name in CHANNELS if any(name in part for part in parts)}
    for part, (start, stop) in zip(parts, pairwise(point_offsets), strict=True) if channels else ():
        for name, values in part.items():
            channels[name][start:stop] = values
    return channels


@dataclass(frozen=True, slots=True, eq=False)
class InkBatch:
    """The points of many drawings in flat arrays, which is the layout that kernels and Arrow use."""

    x: Floats
    y: Floats
    t: Floats  # NaN in drawings without time
    stroke_offsets: Indices  # into the points
    drawing_offsets: Indices  # into the strokes
    channels: dict[str, Floats] = field(default_factory=dict)  # NaN in drawings without the channel

    @classmethod
    def from_inks(cls, inks: Sequence[Ink]) -> Self:
        """Copy `inks` into one batch."""
        point_offsets = list(accumulate((ink.points.shape[1] for ink in inks), initial=0))
        points = np.full((3, point_offsets[-1]), np.nan)
        for ink, (start, stop) in zip(inks, pairwise(point_offsets), strict=True):
            points[: len(ink.points), start:stop] = ink.points
        stroke_counts = np.array([ink.n_strokes for ink in inks], np.int64)
        stroke_offsets = np.concatenate([[0], *(ink.offsets[1:] for ink in inks)])
        stroke_offsets[1:] += np.repeat(np.array(point_offsets[:-1], np.int64), stroke_counts)
        channels = _concat_channels([ink.channels for ink in inks], point_offsets)
        return cls(points[0], points[1], points[2], stroke_offsets, compute_offsets(stroke_counts), channels)

    @classmethod
    def create_empty(cls, count: int) -> Self:
        """Return `count` drawings without strokes, as placeholders for records that could not be read."""
        return cls(np.empty(0), np.empty(0), np.empty(0), np.zeros(1, np.int64), np.zeros(count + 1, np.int64))

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        """Return the drawings of all `parts` in one batch."""
        if len(parts) == 1:
            return parts[0]
        x, y, t = (np.concatenate([getattr(part, axis) for part in parts]) for axis in "xyt")
        lengths = np.concatenate([np.diff(part.stroke_offsets) for part in parts])
        stroke_counts = np.concatenate([np.diff(part.drawing_offsets) for part in parts])
        point_offsets = list(accumulate((len(part.x) for part in parts), initial=0))
        channels = _concat_channels([part.channels for part in parts], point_offsets)
        return cls(x, y, t, compute_offsets(lengths), compute_offsets(stroke_counts), channels)

    def take(self, drawings: Indices) -> "InkBatch":
        """Copy the drawings at the indices `drawings`, in that order."""
        stroke_counts = np.diff(self.drawing_offsets)[drawings]
        lengths = np.diff(self.stroke_offsets)[concat_ranges(self.drawing_offsets[drawings], stroke_counts)]
        points = concat_ranges(self.point_offsets[drawings], self.point_counts[drawings])
        channels = {name: values[points] for name, values in self.channels.items()}
        offsets = (compute_offsets(lengths), compute_offsets(stroke_counts))
        return InkBatch(self.x[points], self.y[points], self.t[points], *offsets, channels)

    @property
    def point_offsets(self) -> Indices:
        """The index of each drawing's first point, followed by the total number of points."""
        return self.stroke_offsets[self.drawing_offsets]

    @property
    def point_counts(self) -> Indices:
        """The number of points in each drawing."""
        return np.diff(self.point_offsets)

    @property
    def has_time(self) -> Mask:
        """Whether each drawing has time."""
        has_time = self.point_counts > 0
        has_time[has_time] = ~np.isnan(self.t[self.point_offsets[:-1][has_time]])
        return has_time

    def compute_digests(self) -> list[str]:
        """Return `Ink.compute_digest` of each drawing, without building an `Ink` for each."""
        stroke_counts = np.diff(self.drawing_offsets)
        point_counts = self.point_counts
        has_time = self.has_time
        # The 8-byte words to hash are concatenated. Each drawing has its stroke count, offsets, x, y and t.
        word_offsets = compute_offsets(stroke_counts + 2 + point_counts * (2 + has_time))
        starts = word_offsets[:-1]
        words = np.zeros(word_offsets[-1], np.int64)
        words[starts] = stroke_counts
        first_points = np.repeat(self.point_offsets[:-1], stroke_counts)
        words[concat_ranges(starts + 2, stroke_counts)] = self.stroke_offsets[1:] - first_points
        values = words.view(np.float64)
        x_indices = concat_ranges(starts + 2 + stroke_counts, point_counts)
        strides = np.repeat(point_counts, point_counts)
        values[x_indices] = self.x
        values[x_indices + strides] = self.y
        if has_time.any():
            time_mask = np.repeat(has_time, point_counts)
            values[(x_indices + 2 * strides)[time_mask]] = self.t[time_mask]
        data = words.data
        return [hashlib.sha256(data[start:stop]).hexdigest()[:32] for start, stop in pairwise(word_offsets.tolist())]

    @property
    def n_strokes(self) -> int:
        return len(self.stroke_offsets) - 1

    def __len__(self) -> int:
        return len(self.drawing_offsets) - 1

    def __iter__(self) -> Iterator[Ink]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: int) -> Ink:
        offsets = self.stroke_offsets[self.drawing_offsets[index] : self.drawing_offsets[index + 1] + 1]
        points = slice(offsets[0], offsets[-1])
        axes = (self.x, self.y) if np.isnan(self.t[offsets[0]]) else (self.x, self.y, self.t)
        channels = _drop_empty_channels({name: values[points].copy() for name, values in self.channels.items()})
        return Ink(np.stack([values[points] for values in axes]), offsets - offsets[0], channels)


@dataclass(slots=True, eq=False)
class Drawing:
    """A sketch or a page with its metadata. Each `stroke_` list has one entry for each stroke."""

    ink: Ink
    id: str = ""
    label: str | None = None
    split: str | None = None
    stroke_labels: list[str | None] | None = None
    stroke_classes: list[str | None] | None = None  # more specific than the labels, such as a flowchart's shapes
    recognized: bool | None = None
    countrycode: str | None = None
    columns: dict[str, Scalar] | None = None  # user columns
    stroke_groups: list[int | None] | None = None  # the strokes of one object have the same number
    stroke_columns: dict[str, list[Scalar | None]] | None = None  # per-stroke user columns


@dataclass(frozen=True, slots=True)
class Reject:
    """A record or file that could not be read. `extent` is the part of the source that is affected."""

    source: str
    position: str
    reason: str
    extent: Literal["record", "rest", "whole"] = "record"
    id: str | None = None
    transient: bool = False  # not caused by the file's content, so the next ingest retries it

    def __str__(self) -> str:
        return f"{self.source}{', ' if self.position else ''}{self.position}: {self.reason}"


def compute_offsets(counts: NDArray[Any]) -> Indices:
    """Return the start of each of several consecutive segments of lengths `counts`, followed by their total length."""
    return np.concatenate([[0], counts.cumsum(dtype=np.int64)])


def concat_ranges(starts: Indices, counts: Indices) -> Indices:
    """Concatenate `arange(start, start + count)` for each pair of `starts` and `counts`."""
    return np.repeat(starts - (counts.cumsum() - counts), counts) + np.arange(counts.sum())
