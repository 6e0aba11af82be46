"""Conversion of path data to points. svgelements' parser truncates an invalid path, and is slow."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
from svgelements import Arc, Matrix

from pipeline.drawing import MAX_COORDINATE, MAX_DRAWING_POINTS, Ink, compute_offsets
from pipeline.errors import BadRecord
from pipeline.sources.xml_parsing import NUMBER_PATTERN

TOLERANCE = 1 / 2000  # of the drawing's size: a tenth of a pixel in the default image

_NUMBER_LIST = re.compile(rf"(?:[\s,]*+{NUMBER_PATTERN})*+[\s,]*+")
_NUMBER = re.compile(NUMBER_PATTERN)
_COMMAND = re.compile(r"([MmLlHhVvCcSsQqTtAaZz])")
# An arc's two flags are single digits, which minifiers write without separators.
_ARC = re.compile(r"[\s,]*+".join(["", *[f"({NUMBER_PATTERN})"] * 3, "([01])", "([01])", *[f"({NUMBER_PATTERN})"] * 2]))
_ARITY = {"M": 2, "L": 2, "H": 1, "V": 1, "C": 6, "S": 4, "Q": 4, "T": 2, "A": 7}

# Points are complex numbers. A subpath is its start point, then three points per cubic. A line repeats its end point.
Subpath = list[complex]


def parse_numbers(text: str) -> list[float]:
    end = _NUMBER_LIST.match(text).end()  # type: ignore[union-attr]
    if end < len(text):
        raise BadRecord(f'"{text[end : end + 20].strip()}" is not a number')
    return list(map(float, _NUMBER.findall(text)))


def pair_coordinates(values: list[float]) -> list[complex]:
    if len(values) % 2:
        raise BadRecord(f"the points have {len(values)} numbers, which is not an even count")
    return list(map(complex, values[::2], values[1::2]))


def build_polyline(points: list[complex]) -> Subpath:
    return points[:1] + [point for point in points[1:] for _ in range(3)]


def parse_path(data: str) -> list[Subpath]:
    """Convert the `d` attribute `data` to subpaths of cubics. A moveto that draws nothing is omitted."""
    subpaths: list[Subpath] = []
    subpath: Subpath = []
    current = control = 0j
    previous_command = ""
    for letter, values in _tokenize_path(data):
        command = letter.upper()
        if command == "Z":
            if previous_command != "Z":
                subpaths.append(subpath if current == subpath[0] else subpath + [subpath[0]] * 3)
            current = subpath[0]
            subpath = [current]
            previous_command = command
            continue
        arity = _ARITY[command]
        for start in range(0, len(values), arity):
            arguments = values[start : start + arity]
            origin = 0j if letter.isupper() else current
            if command == "H":
                end = complex(arguments[0] + origin.real, current.imag)
            elif command == "V":
                end = complex(current.real, arguments[0] + origin.imag)
            else:
                end = complex(arguments[-2], arguments[-1]) + origin
            if command == "M" and start == 0:
                subpaths += [subpath] if len(subpath) > 1 else []
                subpath = [end]
            elif command in "CS":
                reflected = 2 * current - control if previous_command in ("C", "S") else current
                control = complex(arguments[-4], arguments[-3]) + origin
                subpath += complex(arguments[0], arguments[1]) + origin if command == "C" else reflected, control, end
            elif command in "QT":
                reflected = 2 * current - control if previous_command in ("Q", "T") else current
                control = complex(arguments[0], arguments[1]) + origin if command == "Q" else reflected
                subpath += (current + 2 * control) / 3, (end + 2 * control) / 3, end
            elif command == "A":
                subpath += _convert_arc(current, end, *arguments[:5])
            else:
                subpath += end, end, end
            current = end
            previous_command = command
    return subpaths + ([subpath] if len(subpath) > 1 else [])


def _tokenize_path(data: str) -> Iterator[tuple[str, list[float]]]:
    """Yield each command letter with its numbers, after checking their count."""
    prefix, *tokens = _COMMAND.split(data)
    if (prefix.strip() or tokens[:1] not in ([], ["M"], ["m"])) and data.strip() != "none":
        raise BadRecord(f'path data must start with M, not "{data.strip()[:20]}"')
    token_count = 0
    for letter, text in zip(tokens[::2], tokens[1::2], strict=True):
        values = _parse_arc_numbers(text) if letter in "Aa" else parse_numbers(text)
        token_count += len(values) + 1
        if token_count > 6 * MAX_DRAWING_POINTS:
            raise BadRecord(f"the path has more than the limit of {MAX_DRAWING_POINTS:,} points")
        arity = _ARITY.get(letter.upper(), 0)
        if (not values or len(values) % arity) if arity else values:
            raise BadRecord(f"{letter} takes {arity} numbers at a time but has {len(values)}")
        yield letter, values


def _parse_arc_numbers(text: str) -> list[float]:
    values: list[float] = []
    end = 0
    while arc := _ARC.match(text, end):
        values += map(float, arc.groups())
        end = arc.end()
    if text[end:].strip(" ,\t\r\n"):
        raise BadRecord(f'"{text[end : end + 30].strip()}" is not the seven numbers of an arc')
    return values


def _convert_arc(start: complex, end: complex, *parameters: float) -> list[complex]:
    rx, ry, rotation, is_large, sweep = parameters
    if not all(abs(value) <= MAX_COORDINATE for value in (start, end, *parameters)):
        raise BadRecord(f"an arc's values must be finite and within ±{MAX_COORDINATE:g}")
    if start == end or min(abs(rx), abs(ry)) < 1e-12:
        return [end] * 3
    curves = Arc(start, abs(rx), abs(ry), rotation, bool(is_large), bool(sweep), end).as_cubic_curves()
    points = [complex(point) for curve in curves for point in (curve.control1, curve.control2, curve.end)]
    return [*points[:-1], end] if points else [end] * 3


@np.errstate(all="ignore")  # Ink.from_points reports the stroke that has non-finite values
def flatten_strokes(strokes: Sequence[Sequence[tuple[Subpath, Matrix]]]) -> Ink:
    """Approximate all curves by line segments, within TOLERANCE.

    Args:
        strokes: For each stroke, its consecutive subpaths with their transforms.
    """
    subpaths = [subpath for stroke in strokes for subpath in stroke]
    # A subpath's start point counts as a line to itself, so that every step of every cubic yields one point.
    cubic_counts = np.array([len(subpath) // 3 + 1 for subpath, _ in subpaths])
    points = np.array([point for subpath, _ in subpaths for point in (subpath[0], subpath[0], *subpath)])
    a, b, c, d, e, f = np.repeat([[m.a, m.b, m.c, m.d, m.e, m.f] for _, m in subpaths], 3 * cubic_counts, axis=0).T
    points = (a * points.real + c * points.imag + e) + 1j * (b * points.real + d * points.imag + f)
    first, second, end = points.reshape(-1, 3).T
    start = np.roll(end, 1)
    curvature = np.maximum(abs(start - 2 * first + second), abs(first - 2 * second + end))
    curvature[(first == end) & (second == end)] = 0
    size = max(np.ptp(points.real), np.ptp(points.imag))
    steps = np.ceil(np.sqrt(np.nan_to_num(0.75 * curvature / (TOLERANCE * size), posinf=0))).clip(1).astype(int)
    if steps.sum() > MAX_DRAWING_POINTS:
        raise BadRecord(f"the drawing has {steps.sum():,} points; the limit is {MAX_DRAWING_POINTS:,}")
    subpath_starts = cubic_counts.cumsum() - cubic_counts
    first_subpaths = compute_offsets(np.array([len(stroke) for stroke in strokes]))[:-1]
    steps[np.delete(subpath_starts, first_subpaths)] = 0  # later subpaths start at the end of the previous one
    cubic = np.repeat(np.arange(len(steps)), steps)
    t = (np.arange(len(cubic)) - (steps.cumsum() - steps)[cubic] + 1) / steps[cubic]
    s = 1 - t
    curve = s**3 * start[cubic] + 3 * s * t * (s * first[cubic] + t * second[cubic]) + t**3 * end[cubic]
    curve = np.where(t == 1, end[cubic], curve)
    lengths = np.add.reduceat(steps, subpath_starts[first_subpaths])
    return Ink.from_points(np.stack([curve.real, curve.imag]), lengths.tolist())
