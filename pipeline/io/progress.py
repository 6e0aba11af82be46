"""Progress bars on stderr, and the formatting of counts."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, ProgressColumn, Task, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.text import Text

from pipeline.io.logs import escape_control_characters

logger = logging.getLogger(__name__)

LOG_INTERVAL_SECONDS = 30

_console = Console(stderr=True, markup=False, highlight=False, emoji=False)


def format_count(count: int, noun: str) -> str:
    """Return, for example, "1 drawing" or "1,200 drawings"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


class _RateColumn(ProgressColumn):
    def render(self, task: Task) -> Text:
        rate = task.completed / task.elapsed if task.elapsed else 0
        if task.fields["unit"] == "epochs" and 0 < rate < 1:
            return Text(f"{1 / rate:,.0f} s/epoch")
        return Text(f"{rate:,.{0 if rate >= 100 else 2}f} {task.fields['unit']}/s")


@contextmanager
def show_progress(description: str, total: float, unit: str) -> Iterator[Callable[[float], None]]:
    """Show a progress bar, and yield the function that advances it by an amount in `unit`.

    If stderr is not a terminal, one line is written every `LOG_INTERVAL_SECONDS`. If the `pipeline` logger's level is
    above INFO, nothing is shown.
    """
    if not logger.isEnabledFor(logging.INFO):
        yield lambda amount: None
        return
    title = TextColumn("{task.description}", markup=False)
    remaining_time = TimeRemainingColumn(elapsed_when_finished=True)
    columns = (title, BarColumn(), TaskProgressColumn(), _RateColumn(), remaining_time)
    with Progress(*columns, console=_console, redirect_stdout=False, refresh_per_second=4) as progress:
        task = progress.add_task(escape_control_characters(description), total=total, unit=unit)
        last_log_time = time.monotonic()

        def advance_bar(amount: float) -> None:
            nonlocal last_log_time
            progress.advance(task, amount)
            if not _console.is_terminal and time.monotonic() - last_log_time > LOG_INTERVAL_SECONDS:
                last_log_time = time.monotonic()
                _console.print(progress.make_tasks_table(progress.tasks))

        yield advance_bar
