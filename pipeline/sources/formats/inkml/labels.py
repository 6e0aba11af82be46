"""Each stroke's label, class and group, from the annotations of the trace groups and views that contain it."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain
from typing import NamedTuple
from xml.etree.ElementTree import Element

from pipeline.drawing import NON_TEXT, TEXT
from pipeline.errors import BadRecord
from pipeline.sources.xml_parsing import MAX_DEPTH, MAX_ELEMENTS, XML_ID

# The id prefix of a traceGroup that collects all strokes of one label. Such a group is not an object.
LABEL_GROUP_PREFIX = "strokes-by-label-"


_INK_TAGS = ("trace", "traceGroup", "traceView")
_FLOWCHART_SHAPES = ("arrow", "connection", "data", "decision", "process", "terminator")
_LABELS_BY_TRUTH = {TEXT: TEXT, NON_TEXT: NON_TEXT} | dict.fromkeys(_FLOWCHART_SHAPES, NON_TEXT)
_IAMONDO_TEXT_TYPES = ("Word", "Formula", TEXT)
_IAMONDO_UNSCORED_TYPES = ("Marking", "Garbage", "Correction")


class _Annotation(NamedTuple):
    type: str
    value: str
    group: Element


_Path = tuple[_Annotation, ...]  # outermost first
_PathsByTrace = dict[Element | None, list[tuple[_Path, int]]]


class _Node(NamedTuple):
    """A group with its members, or a trace with the indices of its selected points. Views are resolved."""

    annotations: _Path
    members: "list[_Node] | range"
    trace: Element | None = None


def label_strokes(
    strokes: list[dict[Element, int]], root: Element, elements_by_id: dict[str, Element], text_values: Sequence[str]
) -> tuple[list[str | None], list[str | None], list[int | None]]:
    """Return the label, the class and the group number of each stroke.

    Args:
        strokes: For each stroke, the number of points in each of its traces.
        root: The document.
        elements_by_id: The targets of `traceDataRef`.
        text_values: The annotation values that mean text. If empty, the known data sets' conventions apply.
    """
    point_counts = {trace: count for stroke in strokes for trace, count in stroke.items()}
    tree = _TreeBuilder(point_counts, elements_by_id, None if text_values else ("truth", "type")).build_node(root, 0)
    paths_by_trace = _collect_paths(tree)
    group_numbers: dict[Element, int] = {}

    @cache
    def resolve_paths(*paths: _Path) -> tuple[str | None, str | None, int | None]:
        if not paths:
            return None, None, None
        innermost = max(reversed(paths), key=len)[-1]
        is_object = not innermost.group.get(XML_ID, "").startswith(LABEL_GROUP_PREFIX)
        group = group_numbers.setdefault(innermost.group, len(group_numbers)) if is_object else None
        return _get_label(chain.from_iterable(paths), innermost, text_values), innermost.value, group

    labels, classes, groups = zip(*(resolve_paths(*_select_paths(s, paths_by_trace)) for s in strokes), strict=True)
    return list(labels), list(classes), list(groups)


def _collect_paths(tree: _Node) -> _PathsByTrace:
    """Return, for each trace, every path of annotations that leads to it, with the number of points that it covers."""
    paths_by_trace = defaultdict(list)
    stack: list[tuple[_Path, _Node]] = [((), tree)]
    while stack:
        parent_path, node = stack.pop()
        path = parent_path + node.annotations
        if isinstance(node.members, list):
            stack += [(path, member) for member in reversed(node.members)]
        elif path:
            paths_by_trace[node.trace].append((path, len(node.members)))
    return paths_by_trace


def _select_paths(stroke: dict[Element, int], paths_by_trace: _PathsByTrace) -> list[_Path]:
    """Return the paths that cover over half of a stroke's points, or else the one that covers most."""
    candidates = [candidate for trace in stroke for candidate in paths_by_trace[trace]]
    if len(candidates) < 2:
        return [candidates[0][0]] if candidates else []
    point_count = sum(stroke.values())
    coverage: Counter[_Path] = Counter()
    for path, count in candidates:
        coverage[path] += count
    return [path for path, _ in candidates if 2 * coverage[path] > point_count] or [coverage.most_common(1)[0][0]]


def _get_label(annotations: Iterable[_Annotation], innermost: _Annotation, text_values: Sequence[str]) -> str | None:
    if text_values:
        return TEXT if any(annotation.value in text_values for annotation in annotations) else NON_TEXT
    for annotation in annotations:
        if annotation.type == "type" and annotation.value.partition("_")[0] in _IAMONDO_UNSCORED_TYPES:
            return None
    if innermost.type == "type":
        return TEXT if innermost.value in _IAMONDO_TEXT_TYPES else NON_TEXT
    return _LABELS_BY_TRUTH.get(innermost.value.lower())


@dataclass
class _TreeBuilder:
    point_counts: dict[Element, int]
    elements_by_id: dict[str, Element]
    annotation_types: tuple[str, ...] | None  # None for all
    visit_count: int = 0

    def build_node(self, element: Element, depth: int) -> _Node:
        self.visit_count += 1
        if self.visit_count > 2 * MAX_ELEMENTS or depth > 2 * MAX_DEPTH:
            raise BadRecord(f"traceViews form a cycle, or expand past the limit of {2 * MAX_ELEMENTS:,} elements")
        if element.tag == "trace":
            return _Node((), range(self.point_counts.get(element, 0)), element)
        target = self.elements_by_id.get(element.get("traceDataRef", "").removeprefix("#"))
        if target in self.point_counts and len(element.attrib) == 1 and not len(element):  # the usual view of a trace
            return _Node((), range(self.point_counts[target]), target)
        is_ink = element.tag in _INK_TAGS
        annotations = self._parse_annotations(element) if is_ink and len(element) else ()
        members = [self.build_node(c, depth + 1) for c in element if c.tag in _INK_TAGS or (not is_ink and len(c))]
        if target is None:
            return _Node(annotations, members)
        view = self.build_node(target, depth + 1)
        if "from" in element.attrib or "to" in element.attrib:
            view = _slice_node(view, _parse_indices(element, "from"), _parse_indices(element, "to"))
        if members:
            return _Node(annotations, [view, *members])
        return view._replace(annotations=annotations + view.annotations) if annotations else view

    def _parse_annotations(self, group: Element) -> _Path:
        annotations = [
            _Annotation(element.get("type", ""), value, group)
            for element in group.findall("annotation")
            if (value := (element.text or "").strip())
            and (not self.annotation_types or element.get("type") in self.annotation_types)
        ]
        return tuple(annotations)


def _parse_indices(view: Element, attribute: str) -> list[int]:
    text = view.get(attribute, "").strip()
    if not re.fullmatch(r"(\d{1,9}(:\d{1,9})*)?", text):
        raise BadRecord(f'a traceView has {attribute}="{text[:20]}", which is not a list of indices such as 2:5')
    return [int(index) for index in text.split(":") if index]


def _slice_node(node: _Node, first: list[int], last: list[int]) -> _Node:
    """Apply a view's `from` and `to`, which have one 1-based, inclusive index per level."""
    members = node.members[max(first[0] - 1, 0) if first else 0 : last[0] if last else None]
    if isinstance(members, list) and members:
        if last[1:]:  # before `first`, which would shift the indices if both are in one member
            members[-1] = _slice_node(members[-1], [], last[1:])
        if first[1:]:
            members[0] = _slice_node(members[0], first[1:], [])
    return node._replace(members=members)
