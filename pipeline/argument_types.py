"""Types of the arguments that the Python interface accepts."""

import os
from collections.abc import Sequence
from typing import Any, Protocol

PathArgument = str | os.PathLike[str]
PathArguments = PathArgument | Sequence[PathArgument]


class DataFrameLike(Protocol):
    """A polars or pandas data frame, or an Arrow table."""

    @property
    def columns(self) -> Any: ...
