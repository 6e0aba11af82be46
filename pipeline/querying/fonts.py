"""Font selection for users' text in figures. matplotlib's default font has no Chinese, Japanese or Korean glyphs."""

import logging
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from matplotlib import font_manager

logger = logging.getLogger(__name__)

_PLACEHOLDER_FAMILY = "Last Resort"  # has a box for every character


class FontSelection(NamedTuple):
    families: list[str]  # the default, then the fallbacks
    replacements: dict[int, str]  # for `str.translate`: the code points that no installed font has


def select_fonts(texts: Iterable[str]) -> FontSelection:
    """Find installed fonts for all characters of `texts`, and log one warning if some have none."""
    default_path = font_manager.findfont(font_manager.FontProperties())
    families = [font_manager.get_font(default_path).family_name]
    missing = set(map(ord, "".join(texts))) - {ord("\n")} - _list_code_points(default_path)
    for font in sorted(font_manager.fontManager.ttflist, key=lambda font: font.name):
        is_regular = font.style == "normal" and font.weight in (400, "normal", "regular")
        if (
            missing
            and is_regular
            and not font.name.startswith(_PLACEHOLDER_FAMILY)
            and missing & _list_code_points(font.fname)
        ):
            families.append(font.name)
            missing -= _list_code_points(font.fname)
    if missing:
        logger.warning(
            'no installed font has "%s", so the picture shows code points instead. Install a font that does, such as '
            "fonts-noto-cjk, and delete matplotlib's font cache.",
            "".join(map(chr, sorted(missing)[:10])),
        )
    return FontSelection(families, {code_point: f"\\u{code_point:04x}" for code_point in missing})


@cache
def _list_code_points(path: str) -> frozenset[int]:
    try:
        return frozenset(font_manager.get_font(path).get_charmap())
    except (OSError, RuntimeError):  # matplotlib's font cache can list files that were since removed
        return frozenset()
