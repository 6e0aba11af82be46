import io
import tracemalloc
from dataclasses import replace

import matplotlib
import numpy as np
import pytest
from matplotlib.colors import to_hex
from matplotlib.font_manager import fontManager
from PIL import Image

import pipeline
from tests.factories import make_drawing, write_ndjson


def create_store(tmp_path, drawings):
    pipeline.ingest(write_ndjson(tmp_path / "a.ndjson", drawings), tmp_path / "store")
    return pipeline.open(tmp_path / "store")


def test_command_draws_frames_pages_and_contact_sheets(cli, tiny_store, page_store, tmp_path):
    def render(*arguments):
        assert cli("show", *arguments, "--out", tmp_path / "a.png", "--replace").status == 0
        return np.asarray(Image.open(tmp_path / "a.png").convert("RGB")).astype(int)

    strip = render(tiny_store, "house-0-0")
    frames = np.array_split(strip, pipeline.open(tiny_store).ink("house-0-0").n_strokes, axis=1)
    assert (np.diff([(frame < 100).sum() for frame in frames]) > 0).all()
    page = render(page_store, "page-0-0")
    assert all((np.abs(page - colour).sum(2) < 30).sum() > 300 for colour in ([0, 114, 178], [213, 94, 0]))
    assert render(tiny_store, "--where", "label = 'sun'").shape[0] > 2 * strip.shape[0]


def test_picture_is_displayed_in_a_notebook_without_writing_a_file(tiny_store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    png = pipeline.open(tiny_store).show(where="label = 'sun'")._repr_png_()
    assert np.asarray(Image.open(io.BytesIO(png)).convert("L")).min() < 100
    assert not list(tmp_path.iterdir())


def test_frames_equal_the_network_inputs(store):
    opened = pipeline.open(store)
    frames = [255 - axes.images[0].get_array() for axes in opened.show("house-0-0").figure.axes]
    assert np.array_equal(frames, opened.images("house-0-0"))


def test_only_the_shown_frames_of_a_long_drawing_are_rendered(tmp_path):
    store = create_store(tmp_path, [make_drawing(0, stroke_count=4000)])
    store.show("0", limit=1)  # imports and compiles
    tracemalloc.start()
    titles = [axes.get_title() for axes in store.show("0", limit=3).figure.axes]
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert titles == ["1 of 4000", "2001 of 4000", "4000 of 4000"]
    assert peak_bytes < 4000 * 224**2 / 10


@pytest.mark.parametrize(
    ("colour", "attribute", "expected_names"),
    [
        (None, "stroke_labels", ["body", "leg", "tail"]),
        ("stroke_class", "stroke_classes", ["no label", "_x"]),
        ("stroke_group", "stroke_groups", ["1", "2"]),
    ],
)
def test_legend_names_the_colours_of_all_drawings(tmp_path, colour, attribute, expected_names):
    drawings = [
        replace(make_drawing(0), stroke_labels=["body", "leg", "leg"], stroke_classes=["_x", None, None]),
        replace(make_drawing(1), stroke_labels=["leg", "tail", "tail"], stroke_groups=[1, 2, 1]),
    ]
    figure = create_store(tmp_path, drawings).show(colour=colour).figure
    (legend,) = figure.legends
    colours = {text.get_text(): line.get_color() for text, line in zip(legend.texts, legend.get_lines(), strict=True)}
    assert list(colours) == expected_names
    assert len(set(colours.values())) == len(expected_names)
    for axes in figure.axes:
        if labels := getattr(drawings[int(axes.get_title()[-1])], attribute):
            actual = list(map(to_hex, axes.collections[0].get_colors()))
            assert actual == [colours[str(label or "no label")] for label in labels]


@pytest.mark.filterwarnings("error")
def test_any_label_is_drawn_with_a_fallback_font_or_as_code_points(tmp_path, caplog, monkeypatch):
    # Of matplotlib's bundled fonts, only STIX has the hiragana, and none has the kanji.
    bundled_fonts = [font for font in fontManager.ttflist if font.fname.startswith(matplotlib.get_data_path())]
    monkeypatch.setattr(fontManager, "ttflist", bundled_fonts)
    labels = ["$\\frac{$", "の", "猫", "犬\x1b"]
    store = create_store(tmp_path, [make_drawing(seed, label=label) for seed, label in enumerate(labels)])
    caplog.clear()
    figure = store.show(out=tmp_path / "a.png").figure
    assert [axes.get_title().partition("\n")[0] for axes in figure.axes[:3]] == [*labels[:2], "\\u732b"]
    assert ["no installed font" in message for message in caplog.messages] == [True]
