"""The options of `ingest`."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import Field, ModelWrapValidatorHandler, model_validator

from pipeline.options import ExecutionOptions, PathListOption, PathOption, SplitListsOption
from pipeline.sources.options import ReadOptions
from pipeline.store.metadata.source_patterns import DATA_FRAME_SOURCE


class IngestOptions(ExecutionOptions, ReadOptions):
    sources: PathListOption = Field(min_length=1, description="Files, directories, globs, archives or URLs.")
    store: PathOption = Field(description="The store: a directory or URL. It is created if it does not exist.")
    split: SplitListsOption = []
    _frame: Any = None

    @model_validator(mode="wrap")
    @classmethod
    def _accept_frame(cls, values: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        """From Python, `sources` may be a polars or pandas frame or an Arrow table."""
        if not isinstance(values, Mapping) or not hasattr(type(values.get("sources")), "columns"):
            return validate(values)
        options = validate({**values, "sources": DATA_FRAME_SOURCE})
        options._frame = values["sources"]
        return options

    @property
    def frame(self) -> Any:
        return self._frame
