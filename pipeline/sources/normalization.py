"""The canonical form of labels, writers, identifiers and other text, for all inputs."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

from pipeline.errors import BadRecord

_INTEGER_AS_FLOAT = re.compile(r"-?[0-9]+\.0")  # as pandas writes an integer column that has a missing value
_MAX_EXACT_FLOAT = 2**53


def normalize_unicode(text: str) -> str:
    """Return `text` as valid Unicode in NFC. macOS decomposes accents, and file names may not be UTF-8."""
    return text if text.isascii() else unicodedata.normalize("NFC", text.encode(errors="backslashreplace").decode())


def normalize_text(value: object) -> str | None:
    """Return the canonical text of a string, number or boolean, or None if `value` is empty or NaN.

    The text is in NFC and has no surrounding white space. 1, 1.0 and "1.0" become "1", but "1.10" and "007" are
    unchanged. Raises `BadRecord` for a nested value, and for a float that is too large to be exact.
    """
    if isinstance(value, str):
        text = normalize_unicode(value.strip())
        return text[:-2] if text.endswith(".0") and _INTEGER_AS_FLOAT.fullmatch(text) else text or None
    if isinstance(value, int):
        return str(value).lower()
    if isinstance(value, float) and abs(value) < _MAX_EXACT_FLOAT:
        return repr(float(value)).removesuffix(".0")
    if value is None or value != value:
        return None
    raise BadRecord(f"expected text or an exact number, not {str(value)[:40]}")


def find_case_variants(labels: Iterable[str]) -> list[list[str]]:
    """Return the groups of `labels` that differ only in letter case, sorted."""
    groups = defaultdict(set)
    for label in labels:
        groups[label.casefold()].add(label)
    return sorted(sorted(group) for group in groups.values() if len(group) > 1)
