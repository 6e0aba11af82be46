"""Conversion of the text of a trace to numbers."""

import math
import re
from contextlib import suppress

import numpy as np

from pipeline.drawing import MAX_STROKE_POINTS, Floats
from pipeline.errors import BadRecord
from pipeline.sources.parsing.loading import load_scanners
from pipeline.sources.xml_parsing import NUMBER_PATTERN

_TOKEN = re.compile(rf"""\s*+([!'"]?)\s*+({NUMBER_PATTERN}|#[0-9A-Fa-f]++|[TF*?]|\S)""")
_NOT_DECIMAL = re.compile(r"[^-+0-9.eE,\s]")
_SPACE_AFTER_SIGN = re.compile(r"(?<=[-+])\s++")


def parse_trace(text: str, regular_count: int, required_count: int, intermittent_count: int | None) -> Floats:
    """Return the values of a trace as [channel, point]. Trailing channels that no point has may be omitted.

    Args:
        text: The content of the `<trace>` element.
        regular_count: The number of regular channels.
        required_count: The number of leading channels that every point must have.
        intermittent_count: The number of intermittent channels, or None if no format is declared.
    """
    if len(text) > MAX_STROKE_POINTS and text.count(",") > MAX_STROKE_POINTS:
        raise BadRecord(f"the trace has more than the limit of {MAX_STROKE_POINTS:,} points")
    if (scanners := load_scanners(len(text))) and (values := scanners.scan_trace(text.encode(), regular_count)).size:
        return values
    text = text.strip().removesuffix(",")
    if not _NOT_DECIMAL.search(text):
        with suppress(ValueError):  # values without separators, or invalid ones: the full grammar decides
            values = np.array([point.split() for point in text.split(",")], np.float64).T
            if required_count <= len(values) <= regular_count:
                return values
    points = _SPACE_AFTER_SIGN.sub("", text).split(",")
    first_count = len(_TOKEN.findall(points[0].rstrip()))
    if required_count <= first_count < regular_count:
        return _decode_points(points, first_count, 0)
    return _decode_points(points, regular_count, intermittent_count)


def _decode_points(points: list[str], regular_count: int, intermittent_count: int | None) -> Floats:
    """Apply the full grammar: explicit values (!), first differences (') and second differences (")."""
    intermittent = [math.nan] * (intermittent_count or 0)
    values = [0.0] * regular_count + intermittent
    velocities = [0.0] * len(values)
    accelerations = [0.0] * len(values)
    modes = ["!"] * len(values)
    rows: list[list[float]] = []
    for number, point in enumerate(points, 1):
        tokens = _tokenize_point(point, number, regular_count, intermittent_count)
        row = values.copy()  # an omitted intermittent channel keeps its value
        for channel, (prefix, token) in enumerate(tokens[: len(values)]):
            mode = modes[channel] = prefix or modes[channel]
            if token == "?":
                row[channel] = math.nan
                continue
            previous = values if mode == "!" else velocities if mode == "'" else accelerations
            value = previous[channel] if token == "*" else _parse_number(token)
            if mode == "!":
                velocities[channel] = value - values[channel] if rows else 0.0
            else:
                accelerations[channel] = value if mode == '"' else value - velocities[channel]
                velocities[channel] = velocities[channel] + value if mode == '"' else value
                value = values[channel] + velocities[channel]
            row[channel] = values[channel] = value
        rows.append(row)
    return np.array(rows).T


def _tokenize_point(
    point: str, number: int, regular_count: int, intermittent_count: int | None
) -> list[tuple[str, str]]:
    tokens = _TOKEN.findall(point.rstrip())
    if any(len(token) == 1 and token not in "0123456789TF*?" for _, token in tokens):
        raise BadRecord(f'point {number} is "{point.strip()[:40]}", which is not all numbers')
    if len(tokens) < regular_count or (
        intermittent_count is not None and len(tokens) > regular_count + intermittent_count
    ):
        raise BadRecord(f"point {number} has {len(tokens)} values, but its trace has {regular_count} channels")
    return tokens


def _parse_number(token: str) -> float:
    if token[0] == "#":
        return float(int(token[1:17], 16))
    return float(token == "T") if token in ("T", "F") else float(token)
