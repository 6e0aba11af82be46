import struct

from tests.sources.results import list_strokes, read_source, write_file

STROKES = [[[0, 10, 20], [5, 5, 9]], [[7], [8]]]


def pack_record(key, country, strokes):
    header = struct.pack("<Q2sbIH", key, country, 1, 0, len(strokes))
    return header + b"".join(struct.pack("<H", len(x)) + bytes(x) + bytes(y) for x, y in strokes)


def test_complete_records_of_truncated_file_are_kept(tmp_path):
    record = pack_record(42, b"US", STROKES)
    result = read_source(write_file(tmp_path / "cat.bin", record + record[:-1]))
    (drawing,) = result.drawings
    assert (drawing.id, drawing.label, drawing.countrycode, list_strokes(drawing)) == ("42", "cat", "US", STROKES)
    assert [(reject.position, "cut off" in reject.reason) for reject in result.rejects] == [("record 2", True)]


def test_empty_drawing_or_stroke_rejects_only_its_record(tmp_path):
    data = pack_record(1, b"US", []) + pack_record(2, b"US", [[[], []]]) + pack_record(3, b"  ", STROKES)
    result = read_source(write_file(tmp_path / "cat.bin", data))
    assert [(drawing.id, drawing.countrycode) for drawing in result.drawings] == [("3", None)]
    assert [reject.reason for reject in result.rejects] == ["the drawing has no strokes", "stroke 1 has no points"]
