"""Separating ink from hover rows by a pen state or an event type."""

import re
from collections.abc import Iterable
from enum import IntEnum

import numpy as np

from pipeline.drawing import Mask
from pipeline.sources import fields
from pipeline.sources.normalization import normalize_text


class PenState(IntEnum):
    """The meaning of a value in the pen column."""

    HOVER = 0
    DOWN = 1
    MOVE = 2  # the state of the previous row continues
    UP = 3
    UNKNOWN = 4


_WORDS = {
    **dict.fromkeys(("hover", "air", "inair", "hovermove"), PenState.HOVER),
    **dict.fromkeys(("down", "start", "begin", "began", "press", "pressed"), PenState.DOWN),
    **dict.fromkeys(("move", "moved", "drag"), PenState.MOVE),
    **dict.fromkeys(("up", "end", "ended", "release", "released", "cancel"), PenState.UP),
}
_EVENT_PREFIX = re.compile("^(pen|pointer|mouse|touch|action|stroke)")


def parse_state(value: object) -> PenState:
    """Return the state for a boolean, 0 or 1, or an event name such as pointerdown. An empty value is MOVE."""
    text = normalize_text(value)
    if text is None:
        return PenState.MOVE
    is_down = fields.parse_boolean(text)
    if is_down is None:
        return _WORDS.get(_EVENT_PREFIX.sub("", fields.fold_name(text)), PenState.UNKNOWN)
    return PenState.DOWN if is_down else PenState.HOVER


def is_state_column(name: str, sample: Iterable[object]) -> bool:
    """Return whether a column with the generic `name` and the values `sample` holds pen states."""
    distinct = set(sample)
    states = set(map(parse_state, distinct))
    # In a column such as "type", 0 and 1 are more likely classes.
    has_booleans = any(fields.parse_boolean(value) is not None for value in distinct)
    is_plausible = len(states) > 1 and PenState.DOWN in states and PenState.UNKNOWN not in states
    return is_plausible and (fields.fold_name(name) == "pen" or not has_booleans)


def find_ink(states: np.ndarray, is_drawing_start: Mask) -> tuple[Mask, Mask]:
    """Return which rows are ink, and which rows start a stroke, for rows in the order of their drawings."""
    is_move = states == PenState.MOVE
    latest_state_rows = np.maximum.accumulate(np.where(~is_move | is_drawing_start, np.arange(len(states)), 0))
    is_down = states[latest_state_rows] == PenState.DOWN
    follows_down = np.r_[False, is_down[:-1]] & ~is_drawing_start
    follows_drag = follows_down & np.r_[False, is_move[:-1]]
    # The event that ends a drag is the stroke's last point. In a log of states, "up" is a hover row.
    is_ink = is_down | ((states == PenState.UP) & follows_drag)
    return is_ink, (states == PenState.DOWN) & (~follows_down | follows_drag)
