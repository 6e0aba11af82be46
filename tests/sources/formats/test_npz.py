import io
import os
import pickle
import zipfile

import numpy as np
import pytest

from tests.sources.results import list_strokes, read_source

STEPS = [[0, 5, 0], [10, 0, 0], [10, 4, 1], [-13, -1, 1]]
STROKES = [[[0, 10, 20], [5, 5, 9]], [[7], [8]]]
FIVE_COLUMN_STEPS = [[dx, dy, 1 - lift, lift, 0] for dx, dy, lift in STEPS]


def build_object_array(*sketches):
    array = np.empty(len(sketches), object)
    array[:] = [np.array(sketch, np.int16) for sketch in sketches]
    return array


def test_arrays_are_splits_and_ids_follow_fixed_order(tmp_path):
    sketches = build_object_array(STEPS)
    arrays = dict.fromkeys(("Dev", "test", "holdout", "train"), sketches)
    np.savez(tmp_path / "cat.npz", **arrays, names=np.array(["a"], object))
    result = read_source(tmp_path / "cat.npz")
    expected = [("cat#1", "train"), ("cat#2", "test"), ("cat#3", "val")]
    assert [(drawing.id, drawing.split) for drawing in result.drawings] == expected
    assert list_strokes(result.drawings[0]) == STROKES
    assert [(reject.position, 'the split "holdout"' in reject.reason) for reject in result.rejects] == [
        ("holdout[0]", True)
    ]


@pytest.mark.parametrize(
    "sketches",
    [
        np.array([[*STEPS, [0, 0, 0], [0, 0, 0]]]),
        np.array([[*STEPS[:3], [-13, -1, 0], [0, 0, 0]]]),
        build_object_array([*STEPS, [0, 0, 0]]),
        build_object_array(FIVE_COLUMN_STEPS),
        build_object_array([*FIVE_COLUMN_STEPS, [0, 0, 0, 0, 1], [3, 3, 1, 0, 0]]),
        build_object_array([*FIVE_COLUMN_STEPS[:3], [-13, -1, 0, 0, 1], [0, 0, 0, 0, 1]]),
        np.array([[*FIVE_COLUMN_STEPS, [0, 0, 0, 0, 0]]]),
    ],
)
def test_padding_is_removed(tmp_path, sketches):
    np.savez(tmp_path / "cat.full.npz", sketches)
    result = read_source(tmp_path / "cat.full.npz")
    (drawing,) = result.drawings
    assert (drawing.label, drawing.split, list_strokes(drawing), result.notes) == ("cat", None, STROKES, [])


@pytest.mark.parametrize(
    ("point_count", "option", "last_x", "note_text"),
    [
        (100, "auto", 99, "as positions"),
        (3, "auto", 3, "as offsets"),
        (3, "positions", 2, ""),
        (100, "offsets", 4950, ""),
    ],
)
def test_choice_of_offsets_or_positions_is_reported(tmp_path, point_count, option, last_x, note_text):
    steps = [[index, 7, index == point_count - 1] for index in range(point_count)]
    np.savez(tmp_path / "a.npz", train=build_object_array(steps))
    result = read_source(tmp_path / "a.npz", npz_points=option)
    assert result.drawings[0].ink.points[0, -1] == last_x
    assert [note_text in note for note in result.notes] == [True] * bool(note_text)


def test_invalid_sketch_rejects_only_itself(tmp_path):
    np.savez(tmp_path / "a.npz", train=build_object_array(STEPS[:2], [], [[1, 2, 7]], STEPS))
    result = read_source(tmp_path / "a.npz")
    assert list(map(list_strokes, result.drawings)) == [[[[0, 10], [5, 5]]], STROKES]
    assert [(reject.id, reject.position) for reject in result.rejects] == [("a#2", "train[1]"), ("a#3", "train[2]")]


def test_pickled_code_is_not_run(tmp_path):
    class Program:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "created"),)

    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "|O", "fortran_order": False, "shape": (1,)})
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.writestr("train.npy", header.getvalue() + pickle.dumps(Program()))
    result = read_source(tmp_path / "a.npz")
    assert result.drawings == []
    assert "mkdir" in result.rejects[0].reason
    assert not (tmp_path / "created").exists()
