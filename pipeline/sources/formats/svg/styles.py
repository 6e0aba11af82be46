"""The CSS cascade for the properties that decide whether and how an element is painted."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import NamedTuple
from xml.etree.ElementTree import Element

import cssselect2
import tinycss2
from tinycss2 import color4

from pipeline.errors import BadRecord
from pipeline.sources.xml_parsing import NUMBER_PATTERN

Style = dict[str, str]

MAX_COMPARISONS = 5_000_000
INITIAL_STYLE: Style = {"stroke": "none", "visibility": "visible"}

_INHERITED_PROPERTIES = (
    "fill",
    "stroke",
    "visibility",
    "fill-opacity",
    "stroke-opacity",
    "stroke-width",
    "color",
    "fill-rule",
)
_PROPERTIES = frozenset(
    {*_INHERITED_PROPERTIES, "display", "opacity", "clip-path", "background", "background-color"}
    | {"transform", "transform-origin", "transform-box"}
)
_QUANTITY = re.compile(rf"({NUMBER_PATTERN})(%?)")


class Paint(NamedTuple):
    rgb: tuple[float, ...] | None  # 0 to 255; None for a gradient or a pattern
    opacity: float


class _Declarations(NamedTuple):
    normal: Style
    important: Style


class StyleSheet:
    """The rules of a document's `<style>` elements. Rules inside at-rules, such as `@media`, are ignored."""

    def __init__(self, root: Element) -> None:
        self._comparison_count = 0
        self._matches: dict[Element, list[_Declarations]] = {}
        if text := "".join(element.text or "" for element in root.iter("style")):
            matcher = self._compile_rules(text)
            for wrapper in self._wrap_elements(root):
                matches = matcher.match(wrapper)  # in ascending order of precedence
                self._matches[wrapper.etree_element] = [rule for _, _, pseudo, rule in matches if pseudo is None]

    def compute_style(self, element: Element, parent_style: Style) -> Style:
        """Apply inheritance, presentation attributes, rules, the `style` attribute and `!important`, in that order."""
        specified = {name: value.strip() for name, value in element.attrib.items() if name in _PROPERTIES and value}
        blocks = [*self._matches.get(element, ()), _parse_inline_style(element.get("style", ""))]
        for declarations in [block.normal for block in blocks] + [block.important for block in blocks]:
            specified |= declarations
        inherited = {name: parent_style[name] for name in _INHERITED_PROPERTIES if name in parent_style}
        values = {name: value if name == "clip-path" else value.lower() for name, value in specified.items()}
        return inherited | {name: value for name, value in values.items() if value != "inherit"}

    def _compile_rules(self, text: str) -> cssselect2.Matcher:
        matcher = cssselect2.Matcher()
        for rule in tinycss2.parse_stylesheet(text, skip_comments=True):
            if rule.type != "qualified-rule":
                continue
            try:
                selectors = cssselect2.compile_selector_list(rule.prelude)
            except cssselect2.SelectorError:  # as in browsers, an invalid selector discards its rule
                continue
            declarations = _parse_declarations(rule.content)
            for selector in selectors if any(declarations) else ():
                selector.test = partial(self._test_selector, selector.test)
                matcher.add_selector(selector, declarations)
        return matcher

    def _wrap_elements(self, root: Element) -> Iterator[cssselect2.ElementWrapper]:
        count_comparison = self._count_comparison

        class CountingWrapper(cssselect2.ElementWrapper):  # type: ignore[misc]
            """Bounds the backtracking of combinators, which is exponential in the length of a selector."""

            def follow_links(self, attribute: str) -> Iterator[cssselect2.ElementWrapper]:
                wrapper = self
                while (wrapper := getattr(wrapper, attribute)) is not None:
                    count_comparison()
                    yield wrapper

            ancestors = property(partial(follow_links, attribute="parent"))
            previous_siblings = property(partial(follow_links, attribute="previous"))

        return iter(CountingWrapper.from_xml_root(root).iter_subtree())

    def _test_selector(self, test: Callable[[object], bool], wrapper: cssselect2.ElementWrapper) -> bool:
        self._count_comparison()
        return test(wrapper)

    def _count_comparison(self) -> None:
        self._comparison_count += 1
        if self._comparison_count > MAX_COMPARISONS:
            raise BadRecord(f"the style sheets need more than the limit of {MAX_COMPARISONS:,} comparisons")


@lru_cache(4096)
def _parse_inline_style(text: str) -> _Declarations:
    return _parse_declarations(text)


def _parse_declarations(content: str | list[tinycss2.ast.Node]) -> _Declarations:
    declarations = _Declarations({}, {})
    for node in tinycss2.parse_blocks_contents(content, skip_comments=True):
        if node.type == "declaration" and node.lower_name in _PROPERTIES:
            style = declarations.important if node.important else declarations.normal
            style[node.lower_name] = tinycss2.serialize(node.value).strip()
    return declarations


def get_quantity(style: Style, name: str) -> float:
    """Return the opacity or width property `name` without its unit. The default is 1."""
    match = _QUANTITY.match(style.get(name, "")[:32])
    return float(match[1]) / (100 if match[2] else 1) if match else 1.0


def hides_subtree(style: Style) -> bool:
    return style.get("display") == "none" or get_quantity(style, "opacity") <= 0


def get_paint(style: Style, name: str) -> Paint | None:
    """Return the paint of `name` ("fill", "stroke" or a background property), or None if it is invisible."""
    text = style.get(name, "black" if name == "fill" else "none")
    rgb, opacity = _parse_colour((style.get("color", "black") if text == "currentcolor" else text)[:100])
    opacity *= get_quantity(style, f"{name}-opacity") * get_quantity(style, "opacity")
    has_width = name != "stroke" or get_quantity(style, "stroke-width") > 0
    return Paint(rgb, opacity) if opacity > 0 and has_width else None


@lru_cache(1024)
def _parse_colour(text: str) -> Paint:
    """Colours outside sRGB, gradients, patterns and invalid values are visible, but have no `rgb`."""
    colour = color4.parse_color("transparent" if text == "none" else text)
    if not isinstance(colour, color4.Color):
        return Paint(None, 1.0)
    if colour.space not in ("srgb", "hsl", "hwb"):
        return Paint(None, colour.alpha)
    return Paint(tuple(round(255 * (value or 0), 6) for value in colour.to("srgb").coordinates), colour.alpha)
