import logging
import sys
import warnings

import pytest

from pipeline.errors import FallbackWarning
from pipeline.io import progress
from pipeline.io.logs import log_warnings

logger = logging.getLogger("pipeline.example")


def test_messages_are_redacted_escaped_and_visible_by_default(capfd, caplog):
    logger.debug("hidden")
    logger.info("reading %s", "ftp://user:secret@host/100%\x1b[2J")
    logger.warning("second")
    assert capfd.readouterr() == ("", "reading ftp://host/100%\\x1b[2J\nwarning: second\n")
    assert caplog.messages == ["reading ftp://host/100%\\x1b[2J", "second"]


def test_message_is_printed_once_when_application_configures_logging(capsys, monkeypatch):
    monkeypatch.setattr(logging.getLogger(), "handlers", [logging.StreamHandler(sys.stderr)])
    logger.info("ftp://user:secret@host")
    assert capsys.readouterr().err == "ftp://host\n"


def test_higher_level_silences_messages_and_progress_bars(capsys, caplog):
    with caplog.at_level(logging.WARNING, "pipeline"), progress.show_progress("reading", 1, "files") as advance:
        logger.info("hidden")
        advance(1)
    assert capsys.readouterr().err == ""


def test_message_clears_progress_bar_line_on_terminal(capsys, monkeypatch):
    monkeypatch.setattr(progress, "_console", progress.Console(stderr=True, force_terminal=True, _environ={}))
    with progress.show_progress("reading", 1, "files"):
        logger.info("[bold]message")
    assert "\x1b[2K[bold]message\n" in capsys.readouterr().err


def test_only_package_warnings_become_log_lines(capsys):
    with pytest.warns(ResourceWarning) as recorded, log_warnings():
        warnings.warn(FallbackWarning("the CPU is used"), stacklevel=1)
        warnings.warn(ResourceWarning("other"), stacklevel=1)
    assert len(recorded) == 1
    assert capsys.readouterr().err == "warning: the CPU is used\n"
