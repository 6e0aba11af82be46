"""The compiled scanners against the parsers that they replace."""

import json

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.drawing import Ink, InkBatch, compute_offsets
from pipeline.sources.parsing import scanners

NUMBERS = st.from_regex(r"-?(0|[1-9][0-9]{0,6})(\.[0-9]{1,8})?", fullmatch=True)
EDITS = st.lists(st.tuples(st.integers(0, 999), st.sampled_from(["", *"[], -.0e9\n", "9" * 16])), max_size=2)


def build_rows_strategy(row_count):
    def build_with_length(length):
        return st.lists(st.lists(NUMBERS, min_size=length, max_size=length), min_size=row_count, max_size=row_count)

    return st.integers(1, 3).flatmap(build_with_length)


def apply_edits(text, edits):
    """Insert or replace a character for each edit."""
    for number, replacement in edits:
        index = number % len(text)
        text = text[:index] + replacement + text[index + (number < 500) :]
    return text


@settings(max_examples=200)
@given(st.integers(2, 3).flatmap(lambda count: st.lists(build_rows_strategy(count), min_size=1, max_size=3)), EDITS)
def test_scanned_drawings_equal_parsed_json(strokes, edits):
    text = apply_edits(str(strokes).replace("'", ""), edits)
    *arrays, (end, second_end) = scanners.scan_drawings(2 * text.encode(), *np.array([[0, 1], [1, 2]]) * len(text))
    assert end > 0 or edits
    if end > 0:
        expected = Ink.from_strokes(json.loads(text[:end]))
        expected.points[2:] /= 1000
        assert second_end == len(text) + end
        assert InkBatch(*arrays).compute_digests() == [expected.compute_digest()] * 2


@settings(max_examples=200)
@given(build_rows_strategy(2), EDITS)
def test_scanned_lists_equal_parsed_json(rows, edits):
    first, second = (str(row).replace("'", "") for row in rows)
    texts = [apply_edits(first, edits), "", second]
    offsets = compute_offsets(np.array(list(map(len, texts))))
    values, lengths, is_complete = scanners.scan_lists("".join(texts).encode(), offsets)
    assert is_complete or edits
    if is_complete:
        expected = [json.loads(text or "[]") for text in texts]
        assert values.tolist() == expected[0] + expected[2]
        assert lengths.tolist() == list(map(len, expected))


@settings(max_examples=200)
@given(st.integers(2, 3).flatmap(build_rows_strategy), EDITS)
def test_scanned_trace_equals_parsed_numbers(channels, edits):
    text = apply_edits(", ".join(map(" ".join, zip(*channels, strict=True))), edits)
    scanned = scanners.scan_trace(text.encode(), len(channels))
    assert scanned.size or edits
    if scanned.size:
        points = text.strip().removesuffix(",").split(",")
        assert scanned.T.tolist() == [list(map(float, point.split())) for point in points]
