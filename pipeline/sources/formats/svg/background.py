"""Separation of ink from background: page fills, ruling, grids, filled shapes and strokes in the page's colour."""

from collections import Counter, defaultdict
from dataclasses import replace
from typing import NamedTuple

from pipeline.sources.formats.svg.document import LINE_TAGS, BoundingBox, Mark, SvgPage, compute_size, get_href
from pipeline.sources.formats.svg.styles import Paint

WHITE = Paint((255, 255, 255), 1.0)
COLOUR_TOLERANCE = 12  # of 255, in each channel
MAX_BLACK_CHANNEL = 32
MAX_TAP_SIZE = 0.05  # of the page's longer side


class _Pen(NamedTuple):
    paint: Paint | None
    width: float  # 0 for a mark that is only filled


def separate_background(page: SvgPage) -> tuple[list[Mark], list[Mark]]:
    """Return the ink and the background marks of `page`, each in document order. Unpainted marks are in neither."""
    marks = _drop_clipping_outlines(page)
    visible = _select_visible(marks, page)
    ink = _drop_ruling(_drop_dotted_grid(visible), page.box) if page.box else visible
    # `visible` comes last, because it has the marks that were converted to taps.
    painted = {m.index: m for m in marks if m.stroke or (m.fill and not _is_straight(m))} | {
        m.index: m for m in visible
    }
    ink_indices = {mark.index for mark in ink}
    return ink, [mark for index, mark in sorted(painted.items()) if index not in ink_indices]


def _drop_clipping_outlines(page: SvgPage) -> list[Mark]:
    """Where a centre line is clipped to a filled outline that is also drawn, keep only the centre line."""
    marks = page.marks
    filled_paths = {m.element.get("d") for m in marks if m.fill and m.element.tag == "path" and m.clip_path is None}
    clip_paths = {mark.clip_path for mark in marks if mark.clip_path is not None and (mark.stroke or not mark.fill)}
    outlines = {
        clip_path: filled_paths & {page.elements_by_id.get(get_href(child)[1:], child).get("d") for child in clip_path}
        for clip_path in clip_paths
    }
    duplicate_paths = set().union(*outlines.values())
    remaining = []
    for mark in marks:
        if mark.clip_path is not None and outlines.get(mark.clip_path):
            remaining.append(replace(mark, stroke=mark.stroke or Paint(None, 1.0)))  # an animation may paint it
        elif mark.element.get("d") not in duplicate_paths:
            remaining.append(mark)
    return remaining


def _select_visible(marks: list[Mark], page: SvgPage) -> list[Mark]:
    page_fills = {mark: mark.fill for mark in marks if page.box and mark.fill and _covers_page(mark, page.box)}
    fills = reversed([page.background, *page_fills.values()])
    page_colour = next((fill for fill in fills if fill and fill.rgb and fill.opacity > 0.5), None)
    foreground = [mark for mark in marks if mark not in page_fills]
    return (
        _select_contrasting(foreground, page_colour or WHITE, page)
        # White ink for a dark page that is not in the file.
        or [mark for mark in foreground if mark.stroke and not page_colour]
        # Lines that only the embedding web page styles.
        or [mark for mark in foreground if mark.style["stroke"] == "none" and mark.element.tag in LINE_TAGS]
        # An outlined rectangle that fills the page, if nothing else is drawn.
        or [mark for mark in page_fills if mark.stroke]
    )


def _covers_page(mark: Mark, page_box: BoundingBox) -> bool:
    """Return whether `mark` is a rectangle of about the page's size."""
    corners = set(mark.subpath)
    is_rectangle = len(corners) == 4 and len({c.real for c in corners}) == len({c.imag for c in corners}) == 2
    if not is_rectangle and mark.element.tag != "rect":
        return False
    ratio = 0.99 if mark.stroke else 0.9  # a large outlined rectangle may be ink
    return mark.box.size.real >= ratio * page_box.size.real and mark.box.size.imag >= ratio * page_box.size.imag


def _has_contrast(paint: Paint | None, page_colour: Paint) -> bool:
    if not paint or not paint.rgb or not page_colour.rgb:
        return paint is not None
    return max(abs(first - second) for first, second in zip(paint.rgb, page_colour.rgb, strict=True)) > COLOUR_TOLERANCE


def _is_light(paint: Paint | None) -> bool:
    return bool(paint and paint.rgb and sum(255 - channel for channel in paint.rgb) * paint.opacity < 3 * 128)


def _is_black(paint: Paint | None) -> bool:
    return bool(paint and paint.rgb and max(paint.rgb) <= MAX_BLACK_CHANNEL and not _is_light(paint))


def _select_contrasting(marks: list[Mark], page_colour: Paint, page: SvgPage) -> list[Mark]:
    """Return the stroked marks, filled paths and taps that differ from `page_colour`."""
    stroked = {mark for mark in marks if _has_contrast(mark.stroke, page_colour)}
    max_width = max((mark.width for mark in stroked), default=0)
    circles = {mark for mark in marks if mark.element.tag in ("circle", "ellipse") and mark.stroke in (None, mark.fill)}
    max_tap_size = MAX_TAP_SIZE * (page.box.max_side if page.box else compute_size(marks)) if circles else 0
    selected = []
    for mark in marks:
        is_filled = _has_contrast(mark.fill, page_colour) and (
            not _is_light(page_colour) or _has_contrast(mark.fill, WHITE)
        )
        if (
            is_filled
            and mark in circles
            and mark.box.max_side <= max(max_tap_size, 4 * max_width * (mark not in stroked))
        ):
            centre = sum(BoundingBox.from_points(mark.subpath)) / 2
            selected.append(replace(mark, subpath=[complex(round(centre.real, 9), round(centre.imag, 9))], stroke=None))
        elif mark in stroked:
            selected.append(mark)
        elif is_filled and mark.element.tag in LINE_TAGS and not (stroked and _is_straight(mark)):
            selected.append(replace(mark, stroke=None))  # a straight line has no interior to fill
    return selected


def _is_straight(mark: Mark) -> bool:
    return len(mark.subpath) == 4 and mark.subpath[1] == mark.subpath[3]


def _get_pen(mark: Mark) -> _Pen:
    return _Pen(mark.stroke, mark.width) if mark.stroke else _Pen(mark.fill, 0)


def _drop_dotted_grid(marks: list[Mark]) -> list[Mark]:
    dots_by_pen = defaultdict(list)
    for mark in marks:
        if len(mark.subpath) == 1 or (_is_straight(mark) and mark.subpath[0] == mark.subpath[-1]):
            dots_by_pen[_get_pen(mark)].append(mark)
    grid: set[Mark] = set()
    for dots in dots_by_pen.values():
        column_count = len({dot.get_point(0).real for dot in dots})
        row_count = len({dot.get_point(0).imag for dot in dots})
        if min(column_count, row_count) >= 4 and column_count * row_count == len(dots):
            grid.update(dots)
    return [mark for mark in marks if mark not in grid]


def _measure_span(mark: Mark, page_box: BoundingBox) -> float:
    """Return the fraction of the page that an axis-parallel line, a thin bar or a frame spans, or else 0."""
    if len(mark.subpath) > 16:
        return 0
    shorter, longer = sorted((mark.box.size.real / page_box.size.real, mark.box.size.imag / page_box.size.imag))
    if _is_straight(mark) or _covers_page(mark, page_box):
        return longer if shorter < 1e-6 else shorter * (shorter >= 0.99)
    is_bar = not mark.stroke and len(set(mark.subpath)) == 4 and shorter < 0.005
    return longer * is_bar


def _drop_ruling(marks: list[Mark], page_box: BoundingBox) -> list[Mark]:
    """Remove lines that span the page and are faint or numerous. Fewer than five black lines are always ink."""
    spans = {mark: span for mark in marks if (span := _measure_span(mark, page_box)) >= 0.7}
    ink_pens = {_get_pen(mark) for mark in marks if mark not in spans}
    min_ink_width = min((pen.width or float("inf") for pen in ink_pens), default=0)
    line_counts = Counter(map(_get_pen, spans))

    def is_ruling(mark: Mark) -> bool:
        pen = _get_pen(mark)
        is_edge_to_edge = spans[mark] >= 0.99
        if pen in ink_pens:
            return is_edge_to_edge and line_counts[pen] >= 5
        if _is_light(pen.paint):
            return is_edge_to_edge or line_counts[pen] >= 3
        is_hairline = 2 * pen.width <= min_ink_width and not _is_black(pen.paint)
        return bool(ink_pens) and line_counts[pen] >= (3 if is_hairline else 5)

    def is_margin(mark: Mark) -> bool:
        pen = _get_pen(mark)
        return spans[mark] >= 0.99 and pen not in ink_pens and line_counts[pen] <= 2 and not _is_black(pen.paint)

    ruling = set(filter(is_ruling, spans))
    if ruling and ink_pens:
        ruling.update(filter(is_margin, spans))
    return [mark for mark in marks if mark not in ruling]
