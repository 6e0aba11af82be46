"""XML parsing for the markup formats. ElementTree loads no DTD or external entity, and expat bounds internal ones."""

import io
from functools import lru_cache
from itertools import chain, islice
from xml.etree import ElementTree
from xml.etree.ElementTree import Element
from xml.parsers.expat import ErrorString

from pipeline.errors import BadRecord

MAX_DEPTH = 200
MAX_ELEMENTS = 1_000_000
XML_ID = "{http://www.w3.org/XML/1998/namespace}id"
NUMBER_PATTERN = r"[-+]?(?:\d++\.?+\d*+|\.\d++)(?:[eE][-+]?\d++)?+"


def parse_xml(data: bytes) -> Element:
    """Parse `data` within MAX_ELEMENTS and MAX_DEPTH. Return the root, with namespaces removed from all tags."""
    body = data.lstrip()  # XML forbids blank lines before its declaration, but files have them
    if not body:
        raise BadRecord("the file is empty")
    try:
        elements = _parse_elements(body)
    except ElementTree.ParseError as error:
        skipped_line_count = data.count(b"\n", 0, len(data) - len(body))
        position = f"line {error.position[0] + skipped_line_count}"
        raise BadRecord(f"not well-formed XML on {position}: {ErrorString(error.code)}", position=position) from None
    except (LookupError, ValueError) as error:
        raise BadRecord(f"the declared encoding is not supported ({error}); save the file as UTF-8") from None
    if len(elements) > MAX_ELEMENTS:
        raise BadRecord(f"the file has more than the limit of {MAX_ELEMENTS:,} elements")
    _check_depth(elements[0])
    for element in elements:
        element.tag = _strip_namespace(element.tag)
    return elements[0]


def _parse_elements(body: bytes) -> list[Element]:
    """Return at most MAX_ELEMENTS + 1 elements. Incremental parsing is slower, so small files skip it."""
    if len(body) <= len("<a/>") * MAX_ELEMENTS and b"\0" not in body and b"<!ENTITY" not in body:
        return list(ElementTree.fromstring(body).iter())
    return [element for _, element in islice(ElementTree.iterparse(io.BytesIO(body), ("start",)), MAX_ELEMENTS + 1)]


def _check_depth(root: Element) -> None:
    level = [root]
    for _ in range(MAX_DEPTH):
        if not (level := list(chain.from_iterable(level))):
            return
    raise BadRecord(f"elements are nested deeper than the limit of {MAX_DEPTH}")


@lru_cache(256)
def _strip_namespace(tag: str) -> str:
    return tag.rpartition("}")[2]
