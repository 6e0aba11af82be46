"""Tells the user when numba compiles kernels, which makes the first extraction after an installation slow."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from numba.core import event

logger = logging.getLogger(__name__)


class _CompilationListener(event.Listener):  # type: ignore[misc]
    has_logged = False

    def on_start(self, _: event.Event) -> None:
        if not self.has_logged:
            self.has_logged = True
            logger.info("compiling kernels for this machine, which can take a minute; later commands reuse them")

    def on_end(self, _: event.Event) -> None:
        pass


@contextmanager
def log_compilation() -> Iterator[None]:
    """Log one message if numba compiles a function within the block. Loading one from its cache logs nothing."""
    with event.install_listener("numba:compile", _CompilationListener()):
        yield
