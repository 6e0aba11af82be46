from itertools import pairwise

import numpy as np
import pytest

from pipeline import writers
from pipeline.drawing import Ink
from pipeline.sources.formats.svg import styles
from pipeline.sources.records import REMOVED_BACKGROUND
from tests.sources.results import list_strokes, read_source, write_file

PEN = 'fill="none" stroke="black"'
TICK = f'<path d="M10 10 20 30 40 5" {PEN}/>'
TICK_STROKES = [[[10, 20, 40], [10, 30, 5]]]


@pytest.fixture
def read_svg(tmp_path):
    def read(body, root='viewBox="0 0 100 100"', **options):
        return read_source(write_file(tmp_path / "a.svg", f"<svg {root}>{body}</svg>"), **options)

    return read


@pytest.fixture
def read_strokes(read_svg):
    def read(*arguments, **options):
        result = read_svg(*arguments, **options)
        assert not result.rejects
        return list_strokes(result.drawings[0])

    return read


def make_lines(attributes, start=0, stop=100, ys=(20, 40, 60)):
    return "".join(f'<line x1="{start}" x2="{stop}" y1="{y}" y2="{y}" {attributes}/>' for y in ys)


def format_polygon(points):
    return "M" + " ".join(f"{point.real:.3f},{point.imag:.3f}" for point in points) + "Z"


def make_outline(line, radii):
    """Return path data in the manner of perfect-freehand: one side, a round cap, the other side and a round cap."""
    directions = np.gradient(line)
    normals = -1j * directions / np.abs(directions) * radii
    half_turn = np.exp(1j * np.linspace(0, np.pi, 9)[1:-1])
    parts = [
        line + normals,
        line[-1] + normals[-1] * half_turn,
        (line - normals)[::-1],
        line[0] - normals[0] * half_turn,
    ]
    return format_polygon(np.concatenate(parts))


def resample(line, count=200):
    distances = np.append(0, np.abs(np.diff(line)).cumsum())
    return np.interp(np.linspace(0, distances[-1], count), distances, line)


BACKGROUNDS = {
    "tinted page": ('<path d="M0 0H100V100H0Z" fill="rgb(99.2%, 90%, 80%)"/>', 1),
    "page with a border": ('<rect width="100%" height="100%" fill="beige" stroke="grey"/>', 1),
    "ruling within margins": (make_lines('stroke="#333" stroke-width=".2"', 10, 90), 3),
    "ruling and a red margin": (make_lines('stroke="lightblue"') + '<path d="M9 0V100" stroke="red"/>', 4),
    "ruling in the ink's pen": (make_lines(PEN, ys=range(10, 100, 10)), 9),
    "ruling of thin bars": ("".join(f'<path d="M0 {y}h100v.2H0z" fill="#ccc"/>' for y in (20, 40, 60)), 3),
    "grid in one path": ('<path d="M0 50H100M50 0V100M0 0 100 100" fill="none" stroke="lightgray"/>', 3),
    "dotted grid": ("".join(f'<circle cx="{n % 5}" cy="{n // 5}" r=".5" fill="#999"/>' for n in range(25)), 25),
    "large filled circle": ('<circle cx="50" cy="50" r="30" fill="yellow"/>', 1),
    "eraser on white": ('<path d="M1 1 5 9 9 1" fill="none" stroke="#FFF"/>', 1),
    "eraser on a tint": ('<rect width="100" height="100" fill="#ffc"/><path d="M1 1 9 9" stroke="#ffffcc"/>', 2),
}


@pytest.mark.parametrize("name", BACKGROUNDS)
def test_background_is_removed_and_counted_unless_it_is_kept(read_svg, name):
    body, count = BACKGROUNDS[name]
    removed = read_svg(body + TICK)
    assert (list_strokes(removed.drawings[0]), removed.counts) == (TICK_STROKES, {REMOVED_BACKGROUND: count})
    kept = read_svg(body + TICK, keep_background=True)
    assert list_strokes(kept.drawings[0])[count:] == TICK_STROKES
    assert REMOVED_BACKGROUND not in kept.counts


@pytest.mark.parametrize(
    "body",
    [
        '<path d="M1 1 5 9 9 1" fill="none" stroke="#11223300"/>',
        '<path d="M1 1 5 9 9 1" style="fill:none; stroke:rgb(0 0 0 / 0%)"/>',
        '<g color="transparent"><path d="M1 1 9 9" fill="none" stroke="currentColor"/></g>',
        '<line x2="9" y2="9" stroke="black" stroke-width="0pt"/>',
        '<style>.off > g path {display: none}</style><g class="off"><g><a><path d="M1 1 5 9 9 1"/></a></g></g>',
    ],
)
def test_invisible_elements_are_neither_ink_nor_background(read_svg, body):
    result = read_svg(body + TICK)
    assert (list_strokes(result.drawings[0]), result.counts) == (TICK_STROKES, {})


@pytest.mark.parametrize(
    ("body", "expected_count"),
    [
        (make_lines(PEN), 3),
        (TICK + make_lines(PEN), 4),
        (TICK + make_lines(f'{PEN} stroke-width="2"'), 4),
        (TICK + make_lines(f'{PEN} stroke-width=".4"'), 4),
        (TICK + make_lines(f'{PEN} stroke-width="2"') + make_lines('stroke="lightblue"', ys=(10, 30, 50)), 4),
        (TICK + make_lines('stroke="red"', 5, 95, ys=[50]), 2),
        (TICK + '<rect x="4" y="4" width="92" height="92" fill="white" stroke="black"/>', 2),
        ('<rect width="100" height="100" stroke="black"/>', 1),
        ('<path d="M1 1 5 9" fill="none" stroke="white"/>', 1),
        ('<rect width="100" height="100"/><path d="M1 1 5 9 9 1z" fill="white"/>' + TICK, 1),
    ],
)
def test_ink_that_resembles_background_is_kept(read_strokes, body, expected_count):
    assert len(read_strokes(body)) == expected_count


@pytest.mark.parametrize(
    ("css", "expected_xs"),
    [
        ("path:not(.ink) {display: none}", [1, 3]),
        ("path:not(.ink, #b) {display: none !important}", [1, 2]),
        ("path {display: none !important} #b {display: inline ! IMPORTANT} .ink {display: inline}", [2]),
        ("path {display: none}", [3]),
        ("path:last-child {display: none !important}", [1, 2]),
        (".ink + path {display: none}", [1, 3]),
        (".ink ~ [d^='M2'] {display: /* hidden */ none}", [1, 3]),
        ("@media print { a {} path {display: none} } b > path {display: none}", [1, 2, 3]),
        ("path:hover, path::before {display: none} path:nonsense, #b {display: none}", [1, 2, 3]),
    ],
)
def test_style_sheets_follow_the_cascade(read_strokes, css, expected_xs):
    paths = '<path class="ink" d="M1 1v9"/><path id="b" d="M2 1v9"/><path style="display: inline" d="M3 1v9"/>'
    assert [xs[0] for xs, _ in read_strokes(f"<style>{css}</style><g {PEN}>{paths}</g>")] == expected_xs


def test_selector_backtracking_is_limited(read_svg, monkeypatch):
    monkeypatch.setattr(styles, "MAX_COMPARISONS", 10_000)
    (reject,) = read_svg(f"<style>a {'g ' * 8}path {{fill: red}}</style>{'<g>' * 50}{TICK}{'</g>' * 50}").rejects
    assert "limit of 10,000 comparisons" in reject.reason


@pytest.mark.parametrize(
    ("attributes", "is_joined"),
    [('stroke-width="2"', True), ('stroke="#555"', True), ('opacity=".5"', True), ("", False), ('stroke="red"', False)],
)
def test_connected_segments_are_joined_only_if_width_or_shade_varies(read_strokes, attributes, is_joined):
    body = f'<g {PEN}><path d="M1 1 5 9"/><path d="M0 0 4 -8" transform="translate(5 9)" {attributes}/></g>'
    assert read_strokes(body) == ([[[1, 5, 9], [1, 9, 1]]] if is_joined else [[[1, 5], [1, 9]], [[5, 9], [9, 1]]])


def test_constant_pressure_stroke_is_joined_like_the_others_in_its_file(read_strokes):
    segments = [(0, 1), (1, 2), (2, 3), (3, 4), (10, 1), (11, 1)]
    body = "".join(f'<path d="M{x} 5h1" {PEN} stroke-width="{width}"/>' for x, width in segments)
    assert [xs for xs, _ in read_strokes(body)] == [[0, 1, 2, 3, 4], [10, 11, 12]]


def test_tap_is_one_point_on_a_page_without_a_size(read_strokes):
    tap = '<ellipse cx="1" cy="2" rx=".5" ry=".4" transform="scale(2)"/>'
    assert read_strokes(TICK + tap, root="") == [*TICK_STROKES, [[2], [4]]]


def test_animated_centre_line_replaces_its_outline(read_strokes):
    outline = 'd="M10 46 90 44 90 54 10 56Z"'
    body = f'<path {outline} fill="lightgray"/><clipPath id="C"><path {outline}/></clipPath>'
    body += '<path clip-path="url(#C)" d="M12 51 88 49" fill="none"/>'
    assert read_strokes(body) == [[[12, 88], [51, 49]]]


PARAMETER = np.linspace(0, 1, 150)
PEN_PATHS = {
    "line": 10 + 10j + (80 + 30j) * PARAMETER,
    "dash": 50 + 50j - 7j * PARAMETER,
    "wave": 90 - 80 * PARAMETER + 1j * (50 + 15 * np.sin(15 * PARAMETER)),
    "spiral": 50 + 50j + (8 + 35 * PARAMETER) * np.exp(18j * PARAMETER),
    "loops": 20 + 50j + 60 * PARAMETER + 14 * np.exp(-19j * PARAMETER),
    "closed circle": 50 + 50j + 30 * np.exp(6.5j * PARAMETER),
}


@pytest.mark.parametrize("radii", [1.0, 0.5 + 1.3 * np.sin(np.pi * PARAMETER)], ids=["constant", "tapered"])
@pytest.mark.parametrize("name", PEN_PATHS)
def test_filled_outline_gives_the_pen_path_in_drawing_order(read_strokes, name, radii):
    (x, y), _ = read_strokes(f'<path fill="#222" d="{make_outline(PEN_PATHS[name], radii)}"/>{TICK}')
    assert np.abs(resample(np.array(x) + 1j * np.array(y)) - resample(PEN_PATHS[name])).max() < 1.5


def test_outlines_of_one_path_that_meet_at_corners_are_one_stroke(read_svg):
    corners = [10 + 10j, 10 + 80j, 60 + 20j, 90 + 90j]
    outlines = [make_outline(np.linspace(start, end, 9), 1.5) for start, end in pairwise(corners)]
    dot = format_polygon(70 + 10j + 1.5 * np.exp(2j * np.pi * PARAMETER))
    result = read_svg(f'<path d="{"".join(outlines)}"/><path d="{dot}"/>')
    (x, y), tap = list_strokes(result.drawings[0])
    assert [(count, "--keep-outlines" in text) for text, count in result.counts.items()] == [(4, True)]
    np.testing.assert_allclose(np.array(x) + 1j * np.array(y), corners, atol=1)
    np.testing.assert_allclose(tap, [[70], [10]], atol=0.1)


@pytest.mark.parametrize(
    ("data", "cause"),
    [("M49 10h2v39h39v2H51v39h-2V51H10v-2h39Z", "branches"), ("M10 10h80v80H10Z M12 12v76h76V12Z", "is a hole")],
)
def test_outline_without_a_centre_line_is_rejected_unless_outlines_are_kept(read_svg, read_strokes, data, cause):
    (reject,) = read_svg(f'<path d="{data}"/>').rejects
    assert all(text in reject.reason for text in ("filled outlines", cause, "--keep-outlines"))
    assert len(read_strokes(f'<path d="{data}"/>', keep_outlines=True)) == data.count("M")


@pytest.mark.parametrize(
    "body",
    [
        '<path d="M10 10H60V30Z" fill="red"/>',
        '<path d="M10 10H60V11Z" stroke="black"/>',
        '<path d="M10 10H60V11Z"/><path d="M1 1 5 9 9 1"/><path d="M1 1 5 9 9 1"/>',
    ],
    ids=["solid shape", "stroked path", "unstyled pen paths"],
)
def test_closed_paths_that_are_not_outlines_are_unchanged(read_strokes, body):
    assert read_strokes(body)[0][0] == [10, 60, 60, 10]


def test_excalidraw_shape_that_is_drawn_twice_counts_once(read_strokes):
    body = f'<path d="M0 0 50 1M1 1 51 0M50 0 51 50M51 1 50 51" {PEN}/>'
    assert read_strokes("<!-- svg-source:excalidraw -->" + body) == [[[0, 50], [0, 1]], [[50, 51], [0, 50]]]
    assert len(read_strokes(body)) == 4


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ('<g transform="scale(9)" style="transform: translateX(1in) scaleY(2)">{}</g>', [[97, 99], [4, 8]]),
        ("<style>g {{transform: rotate(.25turn)}}</style><g>{}</g>", [[-2, -4], [1, 3]]),
        ('<g style="transform: scale(-1, 1); transform-origin: center">{}</g>', [[99, 97], [2, 4]]),
        ('<symbol id="s" viewBox="0 0 10 10" width="20" height="20">{}</symbol><use href="#s"/>', [[2, 6], [4, 8]]),
        (
            '<symbol id="s" viewBox="0 0 9 9" width="1">{}</symbol><use href="#s" width="9" height="9"/>',
            [[1, 3], [2, 4]],
        ),
    ],
)
def test_css_transforms_and_symbol_sizes_are_applied(read_strokes, template, expected):
    np.testing.assert_allclose(read_strokes(template.format(f'<path d="M1 2 3 4" {PEN}/>')), [expected], atol=1e-9)


def test_unsupported_transform_is_rejected(read_svg):
    (reject,) = read_svg(f'<g style="transform: rotateY(9deg)">{TICK}</g>').rejects
    assert reject.position == "<g> 1"
    assert "is not a transform" in reject.reason


def test_curves_and_shapes_are_flattened_accurately(read_strokes):
    body = f'<circle cx="5" cy="5" r="4" {PEN}/><path d="M0 0Q5 10 10 0"/><path d="M0 0a3 3 0 0 1 6 0"/>'
    hidden = '<g display="none"><path d="M0 0 9 9"/></g><defs><path d="M0 0 9 9"/></defs>'
    circle, (x, y), arc = map(np.array, read_strokes(body + hidden, root=""))
    np.testing.assert_allclose(np.hypot(*(circle - 5)), 4, atol=0.01)
    np.testing.assert_allclose(y, 2 * x * (1 - x / 10), atol=1e-6)
    np.testing.assert_allclose(np.hypot(arc[0] - 3, arc[1]), 3, atol=0.01)
    assert min(len(x), arc.shape[1]) > 5
    assert arc[1].max() < 1e-6


def test_exported_strokes_are_never_joined_or_removed_as_ruling(tmp_path):
    ink = Ink.from_strokes([[[0, 100], [y, y]] for y in range(0, 100, 10)] + [[[100, 50], [90, 5]]])
    text = writers.format_svg(ink, ["#ccc"] * 10 + ["#333"], id="a")
    (drawing,) = read_source(write_file(tmp_path / "a.svg", text)).drawings
    assert drawing.ink.compute_digest() == ink.compute_digest()
