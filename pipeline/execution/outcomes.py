"""The transfer of results, exceptions and log messages from a worker process to the driver."""

import logging
import pickle
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

from pipeline.errors import PipelineError
from pipeline.io.logs import log_warnings, package_logger


@dataclass(frozen=True)
class Outcome:
    """The return value or the exception of a call."""

    value: Any = None
    error: Exception | None = None

    @classmethod
    def from_call(cls, function: Callable[..., Any], *arguments: Any) -> Self:
        """Call `function`, and catch its exception."""
        try:
            return cls(function(*arguments))
        except Exception as error:
            return cls.from_error(error)

    @classmethod
    def from_error(cls, error: Exception) -> Self:
        """Wrap a picklable copy of `error`. An unexpected error gets its traceback as a note."""
        try:
            copy = pickle.loads(pickle.dumps(error))
        except Exception:  # not every exception can be pickled
            copy = (PipelineError if isinstance(error, PipelineError) else RuntimeError)(str(error))
        if not isinstance(error, PipelineError):
            copy.add_note(f"\nIn the worker process:\n{''.join(traceback.format_exception(error))}")
        return cls(error=copy)

    def get_value(self) -> Any:
        """Return the call's value, or raise its exception."""
        if self.error is not None:
            raise self.error
        return self.value


@dataclass(frozen=True)
class LogMessage:
    """A formatted log record, which unlike the record's arguments can always be pickled."""

    logger_name: str
    level: int
    text: str

    def replay(self) -> None:
        """Log the message in this process."""
        logging.getLogger(self.logger_name).log(self.level, "%s", self.text)


class _ForwardingHandler(logging.Handler):
    def __init__(self, send: Callable[[LogMessage], None]) -> None:
        super().__init__()
        self._send = send

    def emit(self, record: logging.LogRecord) -> None:
        self._send(LogMessage(record.name, record.levelno, self.format(record)))


@contextmanager
def forward_logs(send: Callable[[LogMessage], None]) -> Iterator[None]:
    """Within the block, pass this package's log messages and warnings to `send` instead of printing them."""
    previous_handlers = package_logger.handlers
    package_logger.handlers = [_ForwardingHandler(send)]
    try:
        with log_warnings():
            yield
    finally:
        package_logger.handlers = previous_handlers
