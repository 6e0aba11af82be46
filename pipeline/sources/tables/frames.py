"""Data frames as sources. A frame is written as Parquet, and then read like a file."""

import io
from typing import Any

import numpy as np
import polars as pl

from pipeline.errors import UsageError


def is_frame(value: object) -> bool:
    """Return whether `value` is a polars or pandas frame, or an Arrow table."""
    return isinstance(value, pl.LazyFrame) or hasattr(value, "__arrow_c_stream__")


def convert_to_parquet(frame: Any) -> bytes:
    """Serialise a polars or pandas frame, or an Arrow table."""
    from pyarrow import parquet  # slow to import

    buffer = io.BytesIO()
    parquet.write_table(convert_to_arrow(frame), buffer, compression="lz4", row_group_size=2**16)
    return buffer.getvalue()


def convert_to_arrow(frame: Any) -> Any:
    """Return a polars or pandas frame, or an Arrow stream, as an Arrow table."""
    import pyarrow as pa

    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return frame.lazy().collect().to_arrow(compat_level=pl.CompatLevel.oldest())
    if not hasattr(frame, "reset_index"):  # pandas is not a dependency, so its type is not available
        return pa.table(frame)
    # A named index, as after set_index("id"), is a column.
    frame = frame.reset_index([name for name in frame.index.names if name and name not in frame.columns])
    return pa.table([_convert_pandas_column(*item) for item in frame.items()], [str(name) for name in frame.columns])


def _convert_to_lists(value: Any) -> Any:
    if isinstance(value, np.ndarray) and value.dtype != object:
        return value.tolist()
    return list(map(_convert_to_lists, value)) if isinstance(value, list | tuple | np.ndarray) else value


def _convert_pandas_column(name: object, column: Any) -> Any:
    import pyarrow as pa

    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # objects of several types, or two-dimensional arrays
        if not column.map(lambda value: isinstance(value, list | tuple | np.ndarray)).any():
            return pa.array(column.map(str, na_action="ignore"), pa.string(), from_pandas=True)
    try:
        return pa.array(column.map(_convert_to_lists), from_pandas=True)
    except pa.ArrowException as error:
        raise UsageError(f'the frame\'s column "{name}" holds lists of several types: {error}') from None
