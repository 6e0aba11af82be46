"""Tables as a browser shows them."""

import pytest

from pipeline.evaluation.report.components import render_page, render_table
from pipeline.evaluation.report.tables import (
    ReportTable,
    TableCell,
    format_count_cell,
    format_mean_cell,
    format_percent_cell,
    format_value_cell,
)
from tests.browsers import resize_viewport, wait_until

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def show_table(browser, tmp_path):
    def show(table, width=900):
        path = tmp_path / "table.html"
        path.write_text(render_page("Test", [render_table(table)]), "utf-8")
        browser.get(path.as_uri())
        resize_viewport(browser, width, 740)

    return show


def read_visible_column(browser):
    script = "return [...document.querySelectorAll('tbody tr:not([hidden])')].map((row) => row.cells[0].textContent)"
    return browser.execute_script(script)


@pytest.mark.parametrize(
    ("ascending", "missing"),
    [
        (map(format_value_cell, ["2023-12-31", "2024-01-05", "2024-02-01", "2024-11-03"]), format_value_cell(None)),
        (map(format_value_cell, [-10, -2.5, 9, 10, 1e21]), format_value_cell(None)),
        (map(format_value_cell, ["w2", "w9", "w10"]), format_value_cell(None)),
        (map(format_count_cell, [9, 999, 1000]), format_percent_cell(None)),
        (map(format_mean_cell, [[0.05, 0.1], [0.2], [0.9, 1]]), format_mean_cell([None])),
    ],
    ids=["dates", "numbers", "names", "counts", "means"],
)
def test_column_sorts_by_value_with_missing_values_last(browser, show_table, ascending, missing):
    first, *others = cells = list(ascending)
    show_table(ReportTable("Sorting", ["value"], [[cell] for cell in (*others[::-1], missing, first)]))
    for expected in (cells, cells[::-1]):
        browser.find_element("css selector", "th button").click()
        assert read_visible_column(browser) == [cell.text for cell in (*expected, missing)]


def test_long_table_says_that_it_hides_rows_and_sorts_all_of_them(browser, show_table):
    show_table(ReportTable("Long", ["count"], [[format_count_cell(count)] for count in range(200, 0, -1)]))
    browser.find_element("css selector", "th button").click()
    assert read_visible_column(browser) == [str(count) for count in range(1, 16)]
    browser.find_element("xpath", "//button[.='Show all 200 rows']").click()
    assert len(read_visible_column(browser)) == 200


def test_wide_table_says_that_it_scrolls_and_keeps_its_first_column_in_view(browser, show_table):
    show_table(ReportTable("Wide", [f"column{index}" for index in range(8)], [[TableCell("value")] * 8]))
    cue = browser.find_element("class name", "overflow-cue")
    assert not cue.is_displayed()
    resize_viewport(browser, 360, 740)
    wait_until(browser, lambda: "8 columns" in cue.text)
    browser.execute_script("document.querySelector('.scroll').scrollLeft = 1000")
    assert browser.execute_script("return document.querySelector('td').getBoundingClientRect().left") > 0


def test_text_is_never_markup(browser, show_table):
    show_table(ReportTable(MARKUP, [MARKUP], [[TableCell(MARKUP)]], [MARKUP], MARKUP, {MARKUP: MARKUP}))
    assert not browser.find_elements("tag name", "img")
    assert browser.find_element("tag name", "body").text.count(MARKUP) == 7
