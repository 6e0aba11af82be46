"""Grouping of ink marks into strokes."""

import colorsys
from itertools import groupby, pairwise

from pipeline.sources.formats.svg.document import LINE_TAGS, Mark
from pipeline.sources.formats.svg.styles import Paint


def join_segments(marks: list[Mark]) -> list[list[Mark]]:
    """Return the marks of each stroke.

    SVG has no variable width, so programs that record pressure write a stroke as connected segments, each with its own
    width or shade. Connected marks that all have the same width and shade are separate strokes.
    """
    chains: list[list[Mark]] = []
    for mark in marks:
        if chains and _is_continuation(chains[-1][-1], mark):
            chains[-1].append(mark)
        else:
            chains.append([mark])
    change_counts = [sum((a.stroke, a.width) != (b.stroke, b.width) for a, b in pairwise(chain)) for chain in chains]
    # If the pen changes at most joints, strokes of constant pressure are segmented too.
    is_segmented = 2 * sum(change_counts) > len(marks) - len(chains)
    strokes = []
    for chain, change_count in zip(chains, change_counts, strict=True):
        strokes += [chain] if change_count or is_segmented else [[mark] for mark in chain]
    return strokes


def _is_continuation(previous: Mark, mark: Mark) -> bool:
    if not previous.stroke or not mark.stroke or previous.instance == mark.instance:
        return False
    if previous.element.tag not in LINE_TAGS or mark.element.tag not in LINE_TAGS:
        return False
    is_connected = abs(previous.get_point(-1) - mark.get_point(0)) <= 1e-3 * mark.width
    return is_connected and _has_same_hue(previous.stroke, mark.stroke)


def _has_same_hue(first: Paint, second: Paint) -> bool:
    if not first.rgb or not second.rgb:
        return first.rgb == second.rgb
    is_grey = [max(rgb) - min(rgb) <= 16 for rgb in (first.rgb, second.rgb)]
    difference = abs(colorsys.rgb_to_hsv(*first.rgb)[0] - colorsys.rgb_to_hsv(*second.rgb)[0])
    return all(is_grey) if any(is_grey) else min(difference, 1 - difference) < 0.03


def drop_doubled_subpaths(marks: list[Mark]) -> list[Mark]:
    """Remove every second subpath of a path that draws each line twice, as Excalidraw's shapes do."""
    remaining = []
    for _, group in groupby(marks, lambda mark: mark.instance):
        path = list(group)
        is_doubled = len(path) % 2 == 0 and path[0].stroke and all(map(_has_similar_box, path[::2], path[1::2]))
        remaining += path[::2] if is_doubled else path
    return remaining


def _has_similar_box(first: Mark, second: Mark) -> bool:
    tolerance = 8 + 0.1 * first.box.max_side
    return abs(first.box.low - second.box.low) <= tolerance and abs(first.box.high - second.box.high) <= tolerance
