import pytest

from tests.sources.results import list_channels, list_strokes, read_source, write_file

POINT = '<Point X="1" Y="2" T="5000"/>'


def test_iam_ondb_gives_its_writer_on_request_and_reports_an_invalid_point(tmp_path):
    body = '<Form writerID="10"/><Stroke><Point x="1" y="2"/></Stroke>{}'
    template = f"<WhiteboardCaptureSession>{body}</WhiteboardCaptureSession>"
    (drawing,) = read_source(write_file(tmp_path / "a.xml", template.format("")), annotations=["writerID"]).drawings
    assert (list_strokes(drawing), drawing.columns) == ([[[1], [2]]], {"writerID": "10"})
    (reject,) = read_source(write_file(tmp_path / "a.xml", template.format('<Stroke><Point x="1"/></Stroke>'))).rejects
    assert (reject.position, reject.reason) == ("stroke 2", "a point has no y")


def test_multistroke_gesture_has_seconds_pressure_and_its_subject_on_request(tmp_path):
    text = """<Gesture Name="arrowhead~01" Subject="07">
        <Stroke><Point X="1" Y="2" T="5000" Pressure="128"/><Point X="3" Y="4" T="5016" Pressure="130"/></Stroke>
        <Stroke><Point X="5" Y="6" T="5500" Pressure="90"/></Stroke>
    </Gesture>"""
    (drawing,) = read_source(write_file(tmp_path / "a.xml", text), annotations=["subject"]).drawings
    assert list_strokes(drawing) == [[[1, 3], [2, 4], [0, 0.016]], [[5], [6], [0.5]]]
    assert list_channels(drawing) == {"pressure": [128, 130, 90]}
    assert (drawing.label, drawing.columns) == ("arrowhead", {"subject": "07"})


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ('Name="left_sq_bracket10"', "left_sq_bracket"),
        ('Name="f203" Number="3"', "f2"),
        ('Name="7~02"', "7"),
        ("", None),
    ],
)
def test_gesture_label_is_its_name_without_the_repetition_number(tmp_path, attributes, expected):
    (drawing,) = read_source(write_file(tmp_path / "a.xml", f"<Gesture {attributes}>{POINT}</Gesture>")).drawings
    assert drawing.label == expected


def test_several_gestures_are_not_merged_and_other_xml_is_skipped(tmp_path):
    write_file(tmp_path / "a.xml", f"<Set>{f'<Gesture>{POINT}</Gesture>' * 2}</Set>")
    write_file(tmp_path / "b.xml", "<project/>")
    result = read_source(tmp_path)
    assert [reject.reason for reject in result.rejects] == ["the file has 2 <Gesture> elements; expected one"]
    assert (result.drawings, len(result.skipped)) == ([], 1)
