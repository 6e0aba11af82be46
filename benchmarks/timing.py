"""Timing a call, and printing it beside its peer."""

import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from subprocess import PIPE
from typing import Any, NamedTuple

import psutil

HEADER = (
    "| feature | input | ours | peer or baseline | its figure | ratio | peak MB | as a command |\n" + "| --- " * 8 + "|"
)
CORE_COUNT = len(os.sched_getaffinity(0))


class Timing(NamedTuple):
    seconds: float
    own_mb: float
    child_mb: float  # of the largest child, such as a Ray worker
    result: Any


def _time_with_memory(call: Callable[[], Any], repeats: int, process: Callable[[], psutil.Process | None]) -> Timing:
    peaks, done = [0, 0], threading.Event()

    def sample_memory() -> None:
        while True:
            current = process()
            with suppress(psutil.Error):
                if current:
                    peaks[0] = max(peaks[0], current.memory_info().rss)
            if done.wait(0.1):
                return
            with suppress(psutil.Error):
                for child in current.children(recursive=True) if current else ():
                    peaks[1] = max(peaks[1], child.memory_info().rss)

    (sampler := threading.Thread(target=sample_memory, daemon=True)).start()
    seconds = []
    for _ in range(repeats):
        started = time.perf_counter()
        result = call()
        seconds.append(time.perf_counter() - started)
    done.set()
    sampler.join()
    return Timing(min(seconds), peaks[0] / 1e6, peaks[1] / 1e6, result)


def time_call(call: Callable[[], Any], repeats: int = 1) -> Timing:
    """The best of `repeats`, and the peak of resident memory."""
    timing = _time_with_memory(call, repeats, psutil.Process)
    return timing._replace(own_mb=max(timing.own_mb, psutil.Process().memory_info().rss / 1e6))


def time_python(*arguments: object, repeats: int = 1) -> Timing:
    """Times a new interpreter. The result is what it printed."""
    started: list[psutil.Popen] = []

    def call() -> str:
        started.append(process := psutil.Popen([sys.executable, *map(str, arguments)], stdout=PIPE, stderr=PIPE))
        stdout, stderr = process.communicate()
        if process.returncode:
            raise RuntimeError(f"{arguments} failed: {stderr.decode()}")
        return stdout.decode()

    return _time_with_memory(call, repeats, lambda: started[-1] if started else None)


def time_command(*arguments: object, repeats: int = 1) -> Timing:
    return time_python("-m", "pipeline", *arguments, repeats=repeats)


def _format_measurement(seconds: float, count: float = 1, unit: str = "") -> str:
    if unit:
        return f"{count / seconds:,.0f} {unit}/s"
    return f"{seconds:.2f} s" if seconds >= 0.1 else f"{1000 * seconds:.3g} ms"


def _format_memory(timing: Timing | float) -> str:
    if not isinstance(timing, Timing):
        return ""
    return f"{timing.own_mb:,.0f}" + (f" / {timing.child_mb:,.0f}" if timing.child_mb else "")


def print_comparison(
    feature: str,
    input_description: str,
    ours: Timing | float,
    peer: str,
    seconds: float,
    count: float = 1,
    unit: str = "",
    as_command: Timing | None = None,
) -> None:
    """`seconds` is the peer's time for the same `count` of `unit`. A ratio above 1 means that ours is faster."""
    own_seconds = ours.seconds if isinstance(ours, Timing) else ours
    columns = (
        _format_measurement(own_seconds, count, unit),
        peer,
        _format_measurement(seconds, count, unit),
        f"{seconds / own_seconds:.2f}",
        _format_memory(ours),
    )
    command_figures = (
        f"{_format_measurement(as_command.seconds)}, {_format_memory(as_command)} MB" if as_command else ""
    )
    print(f"| {' | '.join((feature, input_description, *columns, command_figures))} |", flush=True)


def compare_two_sizes(feature: str, base_size: int, unit: str, time_size: Callable[[int], Timing]) -> None:
    """The baseline is ten times the smaller size's time, so a ratio of 1 or more is linear."""
    small, large = time_size(base_size), time_size(10 * base_size)
    print_comparison(
        feature, f"{10 * base_size:,} {unit}", large, f"ten times {base_size:,} {unit}", 10 * small.seconds
    )
