import numpy as np
import pytest

from tests.sources.results import list_channels, list_strokes, read_source, write_file


def make_format(*names, time_attributes="", intermittent=""):
    regular = "".join(f'<channel name="{name}" {time_attributes if name == "T" else ""}/>' for name in names)
    optional = "".join(f'<channel name="{name}"/>' for name in intermittent.split())
    return f"<traceFormat>{regular}<intermittentChannels>{optional}</intermittentChannels></traceFormat>"


def read_page(tmp_path, body, **options):
    return read_source(write_file(tmp_path / "a.inkml", f"<ink>{body}</ink>"), **options)


def make_group(label, members):
    return f'<traceGroup><annotation type="truth">{label}</annotation>{members}</traceGroup>'


def test_label_and_split_are_read_and_other_annotations_only_on_request(tmp_path):
    body = '<annotation type="truth">$x$</annotation><annotation type="Writer">007</annotation><trace>1 1</trace>'
    (default,) = read_page(tmp_path, body).drawings
    requested = read_page(tmp_path, body, annotations=["writer", "age", "label"])
    assert (default.label, default.columns, requested.drawings[0].columns) == ("$x$", None, {"writer": "007"})
    assert [note.split('"')[1] for note in requested.notes] == ["age", "label"]
    assert read_page(tmp_path, body + '<annotationXML encoding="Content-FlowchartML"/>').drawings[0].label is None
    (reject,) = read_page(tmp_path, body + '<annotation type="splitTagOriginal">synthetic</annotation>').rejects
    assert 'the split "synthetic"' in reject.reason


def test_text_values_select_the_annotations_that_mean_text(tmp_path):
    body = "".join(make_group(name, "<trace>1 1</trace>") for name in ("moji", "zu")).replace("truth", "tag")
    assert read_page(tmp_path, body, text_values=["moji"]).drawings[0].stroke_labels == ["text", "non-text"]


@pytest.mark.parametrize("text", ["1 2, 3 -4", "1 2, 3- 4", "1 2,'+ 2'- 6"])
@pytest.mark.parametrize("declared", ["XY", "XYF", "XYTF"])
def test_missing_trailing_channels_and_spaces_after_signs_are_accepted(tmp_path, declared, text):
    (drawing,) = read_page(tmp_path, f"{make_format(*declared)}<trace>{text}</trace>").drawings
    assert list_strokes(drawing) == [[[1, 3], [2, -4]]]


@pytest.mark.parametrize(("declared", "text"), [("XFY", "1 2, 3 4"), ("XYF", "1 2 9, 3 4"), ("XYF", "1 2, 3 4 9")])
def test_other_missing_values_are_rejected(tmp_path, declared, text):
    (reject,) = read_page(tmp_path, f"{make_format(*declared)}<trace>{text}</trace>").rejects
    assert reject.position == "trace 1" and "values, but its trace has" in reject.reason


def test_interleaved_continuations_are_joined_by_prior_reference(tmp_path):
    parts = [("a", "begin", ""), ("b", "begin", ""), ("c", "middle", "#a"), ("d", "end", "#b"), ("e", "end", "#c")]
    traces = (
        f'<trace id="{n}" continuation="{part}" priorRef="{prior}">{x} 0</trace>'
        for x, (n, part, prior) in enumerate(parts)
    )
    (drawing,) = read_page(tmp_path, "".join(traces) + make_group("text", '<traceView traceDataRef="#d"/>')).drawings
    assert ([xs for xs, _ in list_strokes(drawing)], drawing.stroke_labels) == ([[0, 2, 4], [1, 3]], [None, "text"])


TIMESTAMPS = (
    '<definitions><timestamp id="a" time="5000"/><timestamp id="b" timestampRef="#a" timeOffset="900"/></definitions>'
)


@pytest.mark.parametrize(
    ("before", "first", "between", "second", "ticks"),
    [
        ("", "", "", 'timeOffset="1000"', (0, 0)),
        ("", 'timeOffset="500"', "", 'timeOffset="1500"', (8, 8)),
        ("", 'timeOffset="500"', "", 'timeOffset="1500"', (500, 1500)),
        ("", 'timeStamp="1393417632434"', "", 'timeStamp="1393417633434"', (0, 0)),
        (TIMESTAMPS + '<context timestampRef="#a"/>', "", '<context timestampRef="#b"/>', 'timeOffset="100"', (0, 0)),
    ],
)
def test_trace_times_have_a_common_origin(tmp_path, before, first, between, second, ticks):
    a, b = (f"0 0 {tick}, 1 1 {tick + 250}" for tick in ticks)
    body = f"{make_format(*'XYT')}{before}<trace {first}>{a}</trace>{between}<trace {second}>{b}</trace>"
    np.testing.assert_allclose(read_page(tmp_path, body).drawings[0].ink.points[2], [0, 0.25, 1, 1.25], atol=1e-6)


def test_time_channel_with_a_reference_ignores_trace_offsets(tmp_path):
    body = (
        TIMESTAMPS
        + make_format(*"XYT", time_attributes='respectTo="#a"')
        + '<trace>0 0 0</trace><trace timeOffset="7">0 0 2</trace>'
    )
    assert read_page(tmp_path, body).drawings[0].ink.points[2].tolist() == [0, 0.002]


@pytest.mark.parametrize(
    ("view", "labelled"),
    [
        ('traceDataRef="#all" from="2"', [1, 2, 3]),
        ('traceDataRef="#all" to="2:1"', [0, 1]),
        ('traceDataRef="#all" from="2:2" to="3"', [2, 3]),
        ('traceDataRef="#rest" from="2"', [3]),
    ],
)
def test_view_labels_only_the_selected_traces(tmp_path, view, labelled):
    trace = "<trace>0 0, 1 1</trace>"
    body = f'<traceGroup id="all">{trace}<traceGroup>{trace * 2}</traceGroup>{trace}</traceGroup>'
    body += '<traceView id="rest" traceDataRef="#all" from="2"/>' + make_group("text", f"<traceView {view}/>")
    assert read_page(tmp_path, body).drawings[0].stroke_labels == ["text" if n in labelled else None for n in range(4)]


def test_stroke_in_two_views_gets_the_label_of_its_larger_part(tmp_path):
    body = '<trace id="t">0 0, 1 1, 2 2</trace>' + make_group("text", '<traceView traceDataRef="t" to="2"/>')
    body += make_group("arrow", '<traceView traceDataRef="t" from="3"/>')
    assert read_page(tmp_path, body).drawings[0].stroke_labels == ["text"]


def test_stroke_groups_are_the_innermost_labelled_groups(tmp_path):
    traces = "".join(f'<trace id="t{index}">{index} 0</trace>' for index in range(5))
    first, second, third, fourth = (f'<traceView traceDataRef="#t{index}"/>' for index in range(4))
    symbols = (
        make_group("x", second) + make_group("x", f"<traceGroup>{first}</traceGroup>{fourth}") + make_group("+", third)
    )
    (drawing,) = read_page(tmp_path, traces + make_group("Segmentation", symbols)).drawings
    assert drawing.stroke_groups == [0, 1, 2, 0, None]
    assert drawing.stroke_classes == ["x", "x", "+", "x", None]
    assert read_page(tmp_path, traces).drawings[0].stroke_groups is None


def test_pressure_and_orientation_are_read_as_channels(tmp_path):
    body = make_format("OE", "X", "Y", "F", "OTx", "OTy", "OA") + "<trace>60 0 0 10 1 2 90, '1'1'1'5'0'0'0</trace>"
    (drawing,) = read_page(tmp_path, body + make_format(*"XY") + "<trace>5 5</trace>").drawings
    assert list_channels(drawing) == {
        "pressure": [10, 15, None],
        "tilt_x": [1, 1, None],
        "tilt_y": [2, 2, None],
        "azimuth": [90, 90, None],
        "altitude": [60, 61, None],
    }


def test_intermittent_channel_keeps_its_value_until_the_next_one(tmp_path):
    body = make_format(*"XY", intermittent="B1 F") + "<trace>0 0, 1 1 T 7, 2 2, 3 3 F ?, 4 4 F *, 5 5 F 9</trace>"
    assert list_channels(read_page(tmp_path, body).drawings[0]) == {"pressure": [None, 7, 7, None, 7, 9]}
