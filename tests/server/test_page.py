"""The drawing page in a real browser, against a real server."""

import re
import time

import numpy as np
import pytest
from selenium.webdriver import Keys

import pipeline
from pipeline.drawing import Ink
from pipeline.jobs import synthetic
from tests.browsers import resize_viewport
from tests.server.page import DESKTOP, PORTRAIT_PHONE, DrawingPage
from tests.server.process import MARKUP_LABEL, start_server

TEXT_COLOUR = 0xFFB27200
NON_TEXT_COLOUR = 0xFF005ED5
HOUSE = Ink.from_strokes([([0, 0, 9, 9], [4, 9, 9, 4]), ([0, 4, 9], [4, 0, 4]), ([3, 3, 5], [9, 6, 6])])


@pytest.fixture
def open_collecting_page(browser, collecting_server):
    url, directory = collecting_server
    return lambda model="confident", size=DESKTOP: DrawingPage(browser, url, model, size, directory)


@pytest.fixture
def page(open_collecting_page):
    return open_collecting_page()


def list_saved(page):
    return [
        (drawing.label, drawing.ink.n_strokes, (drawing.columns or {}).get("writer")) for drawing in page.read_saved()
    ]


def get_top_guess(page):
    return page.browser.find_element("css selector", "#predictions li[style*=probability] span").text


def win_round(page):
    """Draw once to learn what the model predicts, and again in a round with that word. Return the word."""
    page.draw_lines(0)
    word = get_top_guess(page)
    page.play(word)
    page.draw_lines(0)
    return word


def get_relative_boxes(ink):
    """Return each stroke's corners, as fractions of the whole drawing."""
    origin = ink.points[:2].min(1)
    extent = np.ptp(ink.points[:2], axis=1).max()
    return [(np.stack([stroke[:2].min(1), stroke[:2].max(1)]) - origin) / extent for stroke in ink.split_strokes()]


def make_line_events(pointer, pointer_id, y):
    return [[name, pointer, pointer_id, x, y] for name, x in (("down", 100), ("move", 200), ("up", 200))]


# Predicting, playing and downloading


@pytest.mark.parametrize(("pointer", "size"), [("mouse", DESKTOP), ("touch", PORTRAIT_PHONE)])
def test_download_has_the_ink_and_label_on_screen(browser, server_url, sketch_run, pointer, size):
    page = DrawingPage(browser, server_url, "sketch", size)
    page.draw_ink(HOUSE, pointer)
    assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")
    resources = browser.execute_script("return performance.getEntriesByType('resource').map(({ name }) => name)")
    assert all(name.startswith(server_url) for name in resources)
    page.click("undo", "undo", "redo")
    page.type_text("label", "my house")
    drawing = page.download()
    assert drawing.label == "my house"
    assert not drawing.ink.channels
    assert not page.find("save").is_enabled()
    assert np.allclose(get_relative_boxes(drawing.ink), get_relative_boxes(HOUSE.get_prefix(2)), atol=0.02)
    assert get_top_guess(page) == pipeline.load(sketch_run).predict_strokes(drawing.ink.split_strokes())["prediction"]
    page.click("clear")
    assert page.get_text("predictions") == ""


def test_download_of_a_page_has_its_stroke_labels(browser, server_url, blstm):
    page = DrawingPage(browser, server_url, "blstm")
    page.draw_lines(0, 40)
    drawing = page.download()
    assert drawing.stroke_labels == pipeline.load(blstm).predict_strokes(drawing.ink.split_strokes())["prediction"]


def test_round_is_won_when_the_word_is_predicted(page):
    word = win_round(page)
    assert page.get_text("message") == f"{word}: got it in 1 stroke!"
    page.click("save")
    assert list_saved(page) == [(word, 1, None)]
    assert page.get_label() == ""


def test_round_ends_at_its_deadline(page):
    page.play("fish")
    assert re.fullmatch(r"\d+ s", page.get_text("timer"))
    page.browser.execute_script("const now = Date.now(); window.Date.now = () => now + 31000")
    page.wait_until(lambda: page.get_text("message") == "Time is up. It was: fish")


def test_labels_are_shown_as_text(page):
    page.play(MARKUP_LABEL)
    assert page.get_text("message") == f"Draw: {MARKUP_LABEL}"
    page.draw_lines(0)
    assert MARKUP_LABEL in page.find("counts").get_attribute("textContent")
    assert not page.browser.find_elements("tag name", "img")


@pytest.mark.parametrize(("model", "points"), [("confident", [(0, 0)]), ("unsure", [(0, 0), (50, 0)])])
def test_neither_a_dot_nor_a_novel_drawing_wins(open_collecting_page, model, points):
    page = open_collecting_page(model)
    page.draw_stroke(points)
    page.wait_until_idle()
    word = get_top_guess(page)
    page.play(word)
    page.draw_stroke(points)
    page.wait_until_idle()
    assert page.get_text("predictions").startswith("I do not know")
    assert get_top_guess(page) == word
    assert page.get_text("message") == f"Draw: {word}"


def test_newest_prediction_is_shown_when_replies_are_slower_than_strokes(page):
    page.set_network(predict="hold")
    page.draw_lines(0, 20, wait=False)
    page.release_reply()
    page.wait_until(lambda: page.get_text("predictions"))
    assert page.find("canvas").get_attribute("aria-busy") == "true"


def test_failed_prediction_keeps_the_word_and_is_retried(open_collecting_page):
    page = open_collecting_page("unsure")
    page.play("fish")
    page.set_network(predict="down")
    page.draw_lines(0, wait=False)
    page.wait_for_error("does not answer")
    assert page.get_text("message") == "Draw: fish"
    page.set_network(predict=None)
    page.wait_until(lambda: page.get_text("predictions"))
    assert page.get_text("error") == ""


def test_fast_drawing_queues_no_requests_and_paints_only_new_ink(open_collecting_page):
    page = open_collecting_page("blstm")
    page.browser.execute_script("""window.paintCount = 0;
        const paint = CanvasRenderingContext2D.prototype.stroke;
        CanvasRenderingContext2D.prototype.stroke = function () { paintCount++; paint.call(this); };""")
    page.dispatch_pointer_events(*(e for index in range(1000) for e in make_line_events("mouse", 1, 150 + index * 0.4)))
    page.wait_until_idle()
    assert page.get_stroke_count() == 1000
    assert page.browser.execute_script("return network.requestCount") <= 2
    assert page.browser.execute_script("return paintCount") <= 5000
    assert page.browser.execute_script("return dispatchEvent(new Event('beforeunload', { cancelable: true }))")
    page.reload()
    page.click("undo")
    assert page.get_stroke_count() == 999


# One label, the visible one


@pytest.mark.parametrize("field", ["label", "writer"])
def test_ctrl_z_after_typing_undoes_only_the_stroke(page, field):
    page.type_text("writer" if field == "label" else "label", "crab")
    page.type_text(field, "crab")
    page.draw_lines(0, 20)
    page.press_shortcut("z")
    page.click("save")
    assert list_saved(page) == [("crab", 1, "crab")]


def test_typing_is_one_undo_step(page):
    page.type_text("label", "crab")
    page.press_shortcut("z")
    assert page.get_label() == ""
    page.press_shortcut("y")
    assert page.get_label() == "crab"


def test_enter_in_a_text_field_does_not_save(page):
    page.draw_lines(0)
    page.type_text("label", "cr" + Keys.ENTER)
    page.wait_until_idle()
    assert page.get_stroke_count() == 1
    assert list_saved(page) == []


def test_word_of_a_won_round_ends_at_clear_after_a_reload(page):
    word = win_round(page)
    page.reload()
    assert page.get_label() == word
    page.click("clear")
    page.draw_lines(30)
    page.click("save")
    assert "needs a label" in page.get_text("error")
    assert list_saved(page) == []


def test_word_ends_when_the_model_is_switched(page):
    page.play("fish")
    page.select_model("blstm")
    page.draw_lines(0)
    page.click("save")
    assert list_saved(page) == [(None, 1, None)]


def test_prompt_replaces_the_round(page):
    page.play("fish")
    page.click("prompt")
    label = page.get_label()
    assert label not in ("", "fish")
    assert (page.get_text("message"), page.get_text("timer")) == (f"Draw: {label}", "")
    page.draw_lines(0)
    page.click("save")
    assert list_saved(page) == [(label, 1, None)]
    assert page.get_label() not in ("", label)


def test_prompted_label_stays_with_its_ink_when_the_model_is_switched(page):
    page.click("prompt")
    label = page.get_label()
    page.draw_lines(0)
    page.select_model("blstm")
    page.wait_until_idle()
    assert page.get_text("message") == f"Draw: {label}"
    page.click("save")
    assert list_saved(page) == [(label, 1, None)]


def test_collecting_without_a_run(browser, tmp_path):
    with start_server("--collect", tmp_path) as url:
        page = DrawingPage(browser, url, size=PORTRAIT_PHONE, directory=tmp_path)
        page.type_text("writer", "me")
        for label in ("cat", "cat", "dog"):
            page.type_text("label", label)
            page.draw_stroke([(0, 0), (50, 9)], "touch")
            browser.execute_script("for (const _ of [1, 2]) document.getElementById('save').click()")
            page.wait_until_idle()
        assert page.find("counts").get_attribute("textContent") == "cat2dog1"
        browser.find_element("css selector", "#counts li").click()
        assert page.get_text("message") == "Draw: cat"
        page.click("prompt")
        assert page.get_text("message") == "Draw: dog"
    assert list_saved(page) == [("cat", 1, "me"), ("cat", 1, "me"), ("dog", 1, "me")]


# Undo and redo


def test_unsaved_drawings_survive_clear_play_and_a_reload(page):
    page.draw_lines(0, 20)
    page.click("clear")
    page.draw_lines(40)
    page.play("fish")
    page.draw_lines(60)
    page.reload()
    stroke_counts = []
    for _ in range(4):
        page.click("undo")
        stroke_counts.append(page.get_stroke_count())
    assert stroke_counts == [0, 1, 0, 2]
    assert page.get_label() == ""


def test_round_continues_after_clear_and_undo(open_collecting_page):
    page = open_collecting_page("unsure")
    page.play("fish")
    page.draw_lines(0)
    page.click("clear", "undo")
    assert (page.get_stroke_count(), page.get_text("message")) == (1, "Draw: fish")
    assert page.get_text("timer")


def test_undo_takes_back_a_save_and_redo_repeats_it(page):
    page.type_text("label", "first")
    page.draw_lines(0, 20)
    page.click("clear")
    page.type_text("label", "second")
    page.draw_lines(40)
    page.click("save", "undo")
    assert (page.get_stroke_count(), page.get_label(), list_saved(page)) == (1, "second", [])
    page.click("redo")
    assert (page.get_stroke_count(), list_saved(page)) == (0, [("second", 1, None)])
    page.click(*["undo"] * 4)  # the save, the stroke, the label and Clear
    assert (page.get_stroke_count(), page.get_label(), list_saved(page)) == (2, "first", [])


# Stroke labels


def correct_second_stroke(page):
    """Draw two strokes and correct the second. Return the stroke counts by label from before."""
    page.draw_lines(0, 80)
    predicted_counts = page.get_text("predictions")
    page.click("correct")
    page.draw_stroke([(0, 80)])
    assert page.get_text("predictions") != predicted_counts
    return predicted_counts


def test_undo_after_a_correction_undoes_the_correction(open_collecting_page):
    page = open_collecting_page("blstm")
    predicted_counts = correct_second_stroke(page)
    page.click("undo")
    assert (page.get_stroke_count(), page.get_text("predictions")) == (2, predicted_counts)


def test_corrections_survive_switching_the_model_and_are_saved(open_collecting_page, blstm):
    page = open_collecting_page("blstm")
    correct_second_stroke(page)
    for model in ("confident", "blstm"):
        page.select_model(model)
        page.wait_until_idle()
    page.click("save")
    (drawing,) = page.read_saved()
    predicted = pipeline.load(blstm).predict_strokes(drawing.ink.split_strokes())["prediction"]
    assert (np.array(predicted) == drawing.stroke_labels).tolist() == [True, False]


def test_strokes_are_coloured_by_label(open_collecting_page):
    page = open_collecting_page("blstm")
    page.draw_ink(next(synthetic.generate_pages(1)).ink.get_prefix(12))
    assert {TEXT_COLOUR, NON_TEXT_COLOUR} <= set(page.evaluate_pixels("[...new Set(pixels)]"))


def test_save_waits_for_stroke_labels_after_a_failed_prediction(open_collecting_page):
    page = open_collecting_page("blstm")
    page.type_text("label", "notes")
    page.set_network(predict="down")
    page.draw_lines(0, wait=False)
    page.wait_for_error("Save needs the stroke labels")
    assert not page.find("save").is_enabled()
    page.set_network(predict=None)
    page.wait_until_idle()
    page.click("save")
    assert page.read_saved()[0].stroke_labels in (["text"], ["non-text"])


def test_page_over_the_point_limit_is_refused_with_the_limit(open_collecting_page):
    page = open_collecting_page("blstm")
    page.browser.execute_script("""window.PointerEvent.prototype.getCoalescedEvents = function () {
        return Array(this.type === "pointermove" ? 100000 : 1).fill(this);
    }""")
    page.dispatch_pointer_events(*make_line_events("mouse", 1, 200))
    page.wait_for_error("has 100,001 points; the limit is 100,000")
    assert "needs a label" not in page.get_text("error")
    page.browser.execute_script("addEventListener('beforeunload', (e) => e.stopImmediatePropagation(), true)")


# Slow and lost replies


def test_round_started_during_a_save_is_kept(open_collecting_page):
    page = open_collecting_page("unsure")
    page.type_text("label", "crab")
    page.draw_lines(0)
    page.set_network(collection="hold")
    page.click("save", wait=False)
    assert page.get_text("message") == "Saving…"
    page.play("fish", wait=False)
    page.draw_lines(20, 40, wait=False)
    page.release_reply()
    page.wait_until_idle()
    assert (page.get_stroke_count(), page.get_text("message")) == (2, "Draw: fish")
    assert list_saved(page) == [("crab", 1, None)]


def test_save_after_a_lost_reply_replaces_the_record(page):
    page.type_text("label", "crab")
    page.type_text("writer", "ann")
    page.draw_lines(0)
    page.set_network(collection="lose")
    page.click("save")
    assert "not confirmed" in page.get_text("error")
    assert list_saved(page) == [("crab", 1, "ann")]
    page.set_network(collection=None)
    page.type_text("writer", "bob")
    page.click("save")
    assert list_saved(page) == [("crab", 1, "bob")]


def test_hung_save_times_out_and_keeps_the_ink(page):
    page.type_text("label", "crab")
    page.draw_lines(0)
    page.set_network(collection="hang")
    page.browser.execute_script("const { timeout } = AbortSignal; AbortSignal.timeout = (ms) => timeout(ms / 100)")
    page.click("save")
    assert "does not answer" in page.get_text("error")
    assert page.get_stroke_count() == 1
    assert page.find("save").is_enabled()


def test_failed_load_is_reported_and_retried(chromium, server_url):
    chromium.execute_cdp_cmd("Network.enable", {})
    page = DrawingPage(chromium, server_url)
    chromium.execute_cdp_cmd("Network.setBlockedURLs", {"urls": ["*/api/models"]})
    try:
        chromium.refresh()
        page.wait_for_error("cannot load")
    finally:
        chromium.execute_cdp_cmd("Network.setBlockedURLs", {"urls": []})
    page.wait_until(lambda: page.find("play").is_displayed())
    assert page.get_text("error") == ""


# Touch screens and pens


def test_label_field_is_wide_on_a_portrait_phone(open_collecting_page):
    assert open_collecting_page(size=PORTRAIT_PHONE).find("label").rect["width"] > 300


@pytest.mark.parametrize("is_finger_down", [False, True])
def test_turned_phone_shows_all_ink(open_collecting_page, is_finger_down):
    page = open_collecting_page(size=PORTRAIT_PHONE)
    events = [["down", "touch", 1, 180, 110], ["move", "touch", 1, 180, 510], ["up", "touch", 1, 180, 510]]
    split_index = 2 if is_finger_down else 3
    page.dispatch_pointer_events(*events[:split_index])
    resize_viewport(page.browser, *reversed(PORTRAIT_PHONE))
    page.dispatch_pointer_events(*events[split_index:])
    canvas = page.find("canvas").rect
    assert canvas["height"] > 300
    assert canvas["width"] > 380
    rows = page.evaluate_pixels("[pixels.findIndex(Boolean) / width, pixels.findLastIndex(Boolean) / width]")
    assert 1 < rows[0] < 20
    assert canvas["height"] - 20 < rows[1] < canvas["height"] - 1
    assert page.get_stroke_count() == 1


def test_tap_on_a_button_works_soon_after_a_quick_stroke(chromium, server_url):
    page = DrawingPage(chromium, server_url, size=PORTRAIT_PHONE)
    start = time.time()

    def touch(event_type, seconds, *points):
        time.sleep(max(0, start + seconds - time.time()))
        event = {"type": event_type, "timestamp": start + seconds, "touchPoints": [{"x": x, "y": y} for x, y in points]}
        chromium.execute_cdp_cmd("Input.dispatchTouchEvent", event)

    button = page.find("undo").rect
    for index in range(8):
        touch("touchMove" if index else "touchStart", 0.008 * index, (180, 130 + 45 * index))
    touch("touchEnd", 0.06)
    touch("touchStart", 0.46, (button["x"] + 20, button["y"] + 20))
    touch("touchEnd", 0.5)
    page.wait_until(page.find("redo").is_enabled)


def test_touch_draws_soon_after_a_pen_stroke_but_not_at_once(page):
    page.dispatch_pointer_events(*make_line_events("pen", 1, 200), *make_line_events("touch", 2, 250))
    assert page.get_stroke_count() == 1
    time.sleep(0.4)
    page.dispatch_pointer_events(["down", "touch", 3, 100, 300], ["up", "touch", 3, 100, 300])
    assert page.get_stroke_count() == 2


@pytest.mark.parametrize(("length", "stroke_count"), [(6, 1), (2, 0)])
def test_slow_short_touch_is_a_stroke_unless_it_rests(page, length, stroke_count):
    page.dispatch_pointer_events(["down", "touch", 1, 100, 200])
    time.sleep(0.6)
    page.dispatch_pointer_events(["move", "touch", 1, 100 + length, 200], ["up", "touch", 1, 100 + length, 200])
    assert page.get_stroke_count() == stroke_count


@pytest.mark.parametrize("pointer", ["pen", "touch"])
def test_resting_thumb_neither_blocks_nor_draws(browser, server_url, pointer):
    page = DrawingPage(browser, server_url)
    thumb = ["touch", 7, 50, 300]
    page.dispatch_pointer_events(["down", *thumb], *make_line_events(pointer, 8, 200), ["up", *thumb])
    assert np.ptp(page.download().ink.points[:2], axis=1).tolist() == [100, 0]
    assert page.evaluate_pixels("pixels.filter(Boolean).length / 100") == pytest.approx(4.5, abs=1)


@pytest.mark.parametrize("is_collecting", [True, False])
def test_pen_pressure_and_tilt_are_saved(chromium, server_url, collecting_server, is_collecting):
    url, directory = collecting_server if is_collecting else (server_url, None)
    page = DrawingPage(chromium, url, directory=directory)
    page.type_text("label", "line")
    page.draw_stroke([(0, 0), (50, 0)], "pen", pressure=0.25, tilt_x=30, tilt_y=-15)
    if is_collecting:
        page.click("save")
    drawing = page.read_saved()[0] if is_collecting else page.download()
    channels = {name: set(values) for name, values in drawing.ink.channels.items()}
    assert channels == {"pressure": {0.25}, "tilt_x": {30}, "tilt_y": {-15}}
