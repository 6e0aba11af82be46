"""The default handler of the `pipeline` logger. It writes to stderr, so that stdout contains only results."""

import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pipeline.errors import PipelineWarning, redact_credentials

package_logger = logging.getLogger("pipeline")


def escape_control_characters(text: str) -> str:
    """Escape the characters in `text` that a terminal would interpret. Newlines are kept."""
    return "".join(char if char.isprintable() or char == "\n" else repr(char)[1:-1] for char in text)


class StderrHandler(logging.Handler):
    """Writes to the current `sys.stderr`, which progress bars, notebooks and pytest replace at run time."""

    def emit(self, record: logging.LogRecord) -> None:
        try:
            # The record is changed in place, so that the application's handlers also get the sanitised text.
            record.msg = escape_control_characters(redact_credentials(record.getMessage()))
            record.args = None
            if not _root_logger_prints(record):
                prefix = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
                print(f"{prefix}{self.format(record)}\n", end="", file=sys.stderr, flush=True)
        except Exception:  # the contract of logging.Handler: a failed message never stops the program
            self.handleError(record)


def _root_logger_prints(record: logging.LogRecord) -> bool:
    """Return whether the application prints `record` itself, for example after `logging.basicConfig`."""
    return package_logger.propagate and any(
        isinstance(handler, logging.StreamHandler)
        and handler.stream in (sys.stderr, sys.stdout, sys.__stderr__)
        and handler.level <= record.levelno
        for handler in logging.getLogger().handlers
    )


_default_handler = StderrHandler()


def install_default_handler() -> None:
    """Show messages of level INFO and above, unless the application has set another level on the `pipeline` logger."""
    package_logger.addHandler(_default_handler)
    if package_logger.level == logging.NOTSET:
        package_logger.setLevel(logging.INFO)


@contextmanager
def log_warnings() -> Iterator[None]:
    """Within the block, log each `PipelineWarning` as one line, without its source location."""
    show_other_warning = warnings.showwarning

    def show_warning(message: Warning | str, *arguments: Any, **keywords: Any) -> None:
        if isinstance(message, PipelineWarning):
            package_logger.warning("%s", message)
        else:
            show_other_warning(message, *arguments, **keywords)

    with warnings.catch_warnings(action="always", category=PipelineWarning):
        warnings.showwarning = show_warning
        yield
