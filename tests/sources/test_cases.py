"""The files in tests/cases against their expected results, and the real data sets."""

import json
from itertools import pairwise

import numpy as np
import pytest

from tests.factories import DATA, ROOT, requires_data
from tests.sources.results import read_source

CASES = ROOT / "tests" / "cases"
EXPECTED = json.loads((CASES / "expected.json").read_text())
TOLERANCES = {"svg/outlines-cut-at-corners.svg": 1.5}  # centre lines that are recovered from outlines


def parse_options(arguments):
    columns = [value for flag, value in pairwise(arguments) if flag == "--columns"]
    return {"columns": columns, "y_up": "--y-up" in arguments}


@pytest.mark.parametrize("name", EXPECTED)
def test_case_gives_expected_result(name):
    case = EXPECTED[name]
    result = read_source(CASES / name, **parse_options(case.get("options", [])))
    assert len(result.rejects) == case.get("rejected", 0)
    strokes = [
        dict(zip("xyt", [*points, None], strict=False))
        | {"id": drawing.id, "label": drawing.label, "split": drawing.split}
        | {"stroke_label": drawing.stroke_labels and drawing.stroke_labels[index]}
        for drawing in result.drawings
        for index, points in enumerate(drawing.ink.split_strokes())
    ]
    for stroke, expected in zip(strokes, case["strokes"], strict=True):
        for key, value in expected.items():
            if isinstance(value, list):
                np.testing.assert_allclose(stroke[key], value, atol=TOLERANCES.get(name, 1e-5))
            else:
                assert stroke[key] == value


def test_rejects_name_their_lines():
    rejects = read_source(CASES / "ndjson/bad-lines.ndjson").rejects
    assert [reject.position for reject in rejects] == ["line 2", "line 4", "line 5"]
    assert "line 2" in read_source(CASES / "inkml/not-well-formed.inkml").rejects[0].reason


@requires_data
@pytest.mark.parametrize(
    ("name", "drawing_count", "stroke_count"),
    [
        ("quickdraw20", 14_000, 90_302),
        ("quickdraw324.zip", 8_100, 42_391),
        ("tu-berlin-sample", 18, 440),
        ("FCinkML.zip", 419, 39_051),
        ("formats/ndjson-raw", 146, 816),
        ("formats/inkml", 2, 20),
    ],
)
def test_real_data_is_read_completely(name, drawing_count, stroke_count):
    result = read_source(DATA / name)
    assert result.rejects == []
    assert len(result.drawings) == drawing_count
    assert sum(drawing.ink.n_strokes for drawing in result.drawings) == stroke_count
    if name == "FCinkML.zip":
        assert sum(drawing.stroke_labels.count("text") for drawing in result.drawings) == 24_189


@requires_data
def test_real_npz_has_all_splits():
    drawings = read_source(DATA / "formats/npz").drawings
    assert len(drawings) == 11_100
    assert {drawing.split for drawing in drawings} == {"train", "val", "test"}


@requires_data
def test_real_svg_has_expected_stroke_counts():
    result = read_source(DATA / "formats/svg")
    counts = {drawing.id: drawing.ink.n_strokes for drawing in result.drawings}
    assert (len(counts), counts["Lines_v2"], counts["06728"], counts["abcd.strokes"]) == (9, 10, 4, 4)
    assert [reject.source.rpartition("/")[2] for reject in result.rejects] == ["smiley_embedded_v2.svg"]
