"""sketch-rnn's `.npz`: for each split, a pickled array of sketches whose rows are `(dx, dy, pen lifts after)`."""

import io
import math
import pickle
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from pipeline.drawing import Floats, InkBatch, compute_offsets
from pipeline.errors import BadRecord, FormatMismatchError
from pipeline.sources import fields
from pipeline.sources.batches import RecordBatch, validate_inks
from pipeline.sources.records import ReadContext, SourceFormat, read_limited

MAX_BYTES = 2**30  # of the file, and of each decompressed array: a pickle cannot be read incrementally
BATCH_SIZE = 2048
SAMPLE_SIZE = 200  # the number of sketches that decide between offsets and positions
_ARRAY_ORDER = ("train", "valid", "val", "validation", "test")  # stored ids depend on this order


class NpzFormat(SourceFormat):
    """The names of the arrays are the splits, and the file's name is the label."""

    extensions = (".npz",)

    def read_records(self, stream: IO[bytes], context: ReadContext) -> Iterator[RecordBatch]:
        try:
            archive = zipfile.ZipFile(io.BytesIO(read_limited(stream, MAX_BYTES)))
        except zipfile.BadZipFile:
            raise BadRecord("not a zip archive, as an .npz must be; the download may have failed") from None
        label = (context.get_path_label("file") or "").removesuffix(".full")
        is_absolute = None
        for name, split in _list_arrays(archive).items():
            sketches = _load_sketches(archive, name)
            if is_absolute is None and len(sketches):
                is_absolute = _has_absolute_positions(sketches[:SAMPLE_SIZE], context)
            for start in range(0, len(sketches), BATCH_SIZE):
                batch = _build_batch(sketches[start : start + BATCH_SIZE], bool(is_absolute))
                batch.attributes = {"label": [label] * len(batch), "split": [split] * len(batch)}
                batch.positions = [f"{name}[{start + index}]" for index in range(len(batch))]
                yield batch


FORMAT = NpzFormat()


class _PickledObject:
    """Replaces numpy's classes, whose own unpickling trusts the sizes and pointers in the file."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments
        self.state: Any = None

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _ArrayUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.split(".")[0] == "numpy" and name in ("_reconstruct", "ndarray", "dtype"):
            return _PickledObject
        if (module, name) == ("_codecs", "encode"):  # how protocol 2 stores Python 3's bytes
            return lambda text, _: text
        raise pickle.UnpicklingError(f"it asks for {module}.{name}, which is not part of an array")


def _is_split(name: str) -> bool:
    try:
        return fields.parse_split(name) is not None
    except BadRecord:
        return False


def _list_arrays(archive: zipfile.ZipFile) -> dict[str, str | None]:
    """Return the split of each array of sketches, by name, in the order that determines their ids."""
    names = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
    splits = sorted(filter(_is_split, names), key=lambda name: (*_ARRAY_ORDER, name).index(name))
    others = [name for name in names if name not in splits and _holds_sketches(archive, name)]
    if not splits and len(others) != 1:
        raise FormatMismatchError('it has no array named "train", "valid" or "test", nor a single array of sketches')
    if not splits:
        return {others[0]: None}
    return {name: fields.parse_split(name) for name in splits} | {name: name for name in others}


def _holds_sketches(archive: zipfile.ZipFile, name: str) -> bool:
    try:
        return any(len(_parse_steps(sketch)) for sketch in _load_sketches(archive, name)[:1])
    except BadRecord:
        return False


def _load_sketches(archive: zipfile.ZipFile, name: str) -> Any:
    if archive.getinfo(f"{name}.npy").file_size > MAX_BYTES:
        raise BadRecord(f"it decompresses to more than the limit of {MAX_BYTES // 2**20:,} MiB", position=name)
    stream = io.BytesIO(archive.read(f"{name}.npy"))
    try:
        read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
        shape, is_fortran, dtype = read_header(stream)
        if not dtype.hasobject:
            sketches = np.frombuffer(stream.read(), dtype).reshape(shape, order="F" if is_fortran else "C")
            return sketches[:] if sketches.size else ()
        *_, items = _ArrayUnpickler(stream, encoding="latin1").load().state
        if len(items) != math.prod(shape):
            raise ValueError("its size does not match its shape")
        return items if len(shape) == 1 else np.array(items, np.float64).reshape(shape)
    except Exception as error:  # a corrupt pickle can raise any error
        raise BadRecord(f"not an array of sketches: {error}", position=name) from None


def _convert_to_array(sketch: Any) -> Floats:
    try:
        if isinstance(sketch, _PickledObject):
            _, shape, dtype, is_fortran, data = sketch.state
            data = data.encode("latin1") if isinstance(data, str) else data
            values = np.frombuffer(data, np.dtype(dtype.arguments[0]).newbyteorder(dtype.state[1]))
            sketch = values.reshape(shape, order="F" if is_fortran else "C")
        return np.array(sketch, np.float64)
    except (AttributeError, IndexError, TypeError, ValueError):
        raise BadRecord("not an array of numbers") from None


def _parse_steps(sketch: Any) -> Floats:
    """Return the rows of `sketch` as (dx, dy, pen lifts after), without padding."""
    steps = _convert_to_array(sketch)
    if not steps.size:
        return np.empty((0, 3))
    if steps.ndim != 2 or steps.shape[1] not in (3, 5):
        raise BadRecord(f"expected rows of (dx, dy, pen lifts after) or (dx, dy, down, up, end), not {steps.shape}")
    if not set(steps[:, 2:].ravel().tolist()) <= {0, 1}:
        raise BadRecord("the columns after the second, which give the pen state, must be 0 or 1")
    if steps.shape[1] == 5:
        end = np.append(steps[:, 4], 1).argmax()
        steps = steps[: end + steps[end : end + 1, :2].any()]  # the end row is a point only if it has an offset
        return _strip_padding(steps).take([0, 1, 3], axis=1)
    if steps[-1, 2]:
        return steps
    unpadded = _strip_padding(steps)
    is_fixed_length = isinstance(sketch, np.ndarray)  # a row of a rectangular array
    return unpadded if is_fixed_length or not len(unpadded) or unpadded[-1, 2] else steps


def _strip_padding(steps: np.ndarray) -> np.ndarray:
    return steps[: np.flatnonzero(steps.any(axis=1)).max(initial=-1) + 1]


def _has_absolute_positions(sample: Any, context: ReadContext) -> bool:
    """Offsets have both signs. Positions on a canvas are never negative, and each is close to the previous one."""
    if context.options.npz_points != "auto":
        return context.options.npz_points == "positions"
    arrays = [np.empty((0, 3))]
    for sketch in sample:
        with suppress(BadRecord):
            arrays.append(_parse_steps(sketch))
    steps = np.concatenate(arrays)
    if not len(steps) or not steps[:, :2].min() >= 0:
        return False
    distances = np.abs(np.diff(steps[:, :2], axis=0))[steps[:-1, 2] == 0]
    is_absolute = bool(len(distances) >= 50 and distances.mean() < 0.7 * steps[:, :2].std(axis=0).mean())
    assumed, alternative = ("positions", "offsets") if is_absolute else ("offsets", "positions")
    context.notes.add(
        "An .npz file has no negative x or y, so its rows could be offsets or absolute positions. "
        f"They were read as {assumed}. If that is wrong, use --npz-points {alternative}."
    )
    return is_absolute


@np.errstate(all="ignore")  # validate_inks names the stroke whose values are not finite
def _build_batch(sketches: Any, is_absolute: bool) -> RecordBatch:
    """Return the ink of `sketches`, without attributes or positions."""
    arrays = []
    errors = {}
    for index, sketch in enumerate(sketches):
        try:
            steps = _parse_steps(sketch)
        except BadRecord as error:
            errors[index] = str(error)
            steps = np.empty((0, 3))
        if not is_absolute:
            np.add.accumulate(steps[:, :2], out=steps[:, :2])
        arrays.append(steps)
    x, y, is_stroke_end = np.concatenate(arrays).T
    point_offsets = compute_offsets(np.array(list(map(len, arrays))))
    stroke_offsets = np.union1d(point_offsets, np.flatnonzero(is_stroke_end) + 1)
    inks = InkBatch(x, y, np.empty(0), stroke_offsets, np.searchsorted(stroke_offsets, point_offsets))
    return RecordBatch(validate_inks(inks, np.zeros(len(arrays), bool), errors), {}, errors=errors)
