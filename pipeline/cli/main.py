"""The `pipeline` command. An error that the user can fix is reported as one line and an exit status."""

import logging
import os
import signal
import sys
from collections.abc import Callable
from typing import Any

import typer

from pipeline.cli import auditing, datasets, doctor, evaluation, ingestion, jobs, prediction, querying, stores, training
from pipeline.cli.help import PlainHelpCommand
from pipeline.errors import PipelineError, UsageError
from pipeline.io.logs import log_warnings

logger = logging.getLogger(__name__)

EXIT_FAILURE = 1
EXIT_USAGE = 2
EXIT_INTERRUPTED = 130

app = typer.Typer(
    help="Learn from pen strokes: extract features once, train on the cache, query it with polars.",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for module in (jobs, datasets, ingestion, training, evaluation, prediction, querying, auditing, stores, doctor):
    for command in module.app.registered_commands:
        command.cls = PlainHelpCommand
        app.registered_commands.append(command)


def list_commands() -> dict[str, Callable[..., Any]]:
    """Return the function behind each command, by the command's name."""
    commands = app.registered_commands
    return {command.name or command.callback.__name__: command.callback for command in commands if command.callback}


def run_command(arguments: list[str]) -> int:
    """Run one command line, and return its exit status."""
    try:
        with log_warnings():
            return app(arguments or ["--help"], prog_name="pipeline", standalone_mode=False) or 0
    except PipelineError as error:
        # polars appends the expression that was running.
        return _report_error(
            str(error).partition("\n\n")[0], EXIT_USAGE if isinstance(error, UsageError) else EXIT_FAILURE
        )
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except OSError as error:
        return _report_error(f"{error.filename}: {error.strerror}" if error.filename else str(error), EXIT_FAILURE)
    except (KeyboardInterrupt, typer.Abort):
        return EXIT_INTERRUPTED
    except typer.TyperException as error:
        return _report_error(f"{error.format_message()} See --help.", EXIT_USAGE)


def _report_error(message: str, status: int) -> int:
    logger.error(" ".join(message.splitlines()))
    return status


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    status = run_command(sys.argv[1:])
    if status == EXIT_INTERRUPTED:
        logger.info("interrupted; finished work is kept, and the same command resumes")
    sys.exit(status)
