"""Splits that are given by the names of directories and files, such as `test/cat/1.svg` or `cat_train.ndjson`.

Such a word can also be a class ("train" is one in Quick, Draw! and TU-Berlin) or an unrelated name (`~/dev`,
`spiral_test.csv`). An ambiguous name therefore counts only next to an equal name with another split in it.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache, lru_cache
from typing import NamedTuple

from pipeline.errors import BadRecord
from pipeline.sources import fields, formats
from pipeline.sources.discovery import filenames
from pipeline.sources.normalization import normalize_unicode
from pipeline.sources.records import SplittableFormat

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")
_SPLIT_HINT = re.compile(r"train|test|val|dev|trn|tst", re.IGNORECASE)
_SHARD_SUFFIX = re.compile(r"-\d+-of-\d+(-[0-9a-f]+)?$")  # as in Hugging Face's test-00000-of-00001.parquet


class PathMetadata(NamedTuple):
    directory_name: str  # of the innermost directory that is not a split
    split: str | None


class _SplitName(NamedTuple):
    split: str
    template: str  # the name without the word that gives the split


class SplitDetector:
    """Finds the splits of the files in one directory tree or archive."""

    def __init__(self, list_names: Callable[[str], Iterable[str]]) -> None:
        """`list_names` returns the names in a directory. It is called only for directories with an ambiguous name."""
        self._list_names = list_names
        self._index_directory = cache(self._index_directory_uncached)

    def describe_path(self, path: str, source_depth: int) -> PathMetadata:
        """Return the innermost split in `path`, whose last `source_depth` directories are within the named source."""
        directory, filename = posixpath.split(path)
        split = self._find_file_split(directory, filename)
        directory_name = posixpath.basename(directory)
        for level in range(max(source_depth, 2) if _SPLIT_HINT.search(directory) else 0):  # 2 for SPLIT/CLASS/FILE
            directory, name = posixpath.split(directory)
            if directory_split := self._find_split(
                directory, name, is_trusted=level < source_depth, may_be_class=not level
            ):
                split = split or directory_split
                directory_name = directory_name if level else posixpath.basename(directory)
                break
        return PathMetadata(normalize_unicode(directory_name), split)

    def _find_file_split(self, directory: str, filename: str) -> str | None:
        if not _SPLIT_HINT.search(filename):
            return None
        name = filenames.parse_filename(filename)
        if _SHARD_SUFFIX.search(name.stem):
            return (parsed := _parse_name(name.stem)) and parsed.split
        has_many_drawings = name.is_archive or isinstance(formats.get_formats().get(name.extension), SplittableFormat)
        return self._find_split(directory, name.stem, is_trusted=has_many_drawings, may_be_class=True)

    def _find_split(self, parent: str, name: str, *, is_trusted: bool, may_be_class: bool) -> str | None:
        if not (parsed := _parse_name(name)):
            return None
        is_ambiguous = parsed.template or name.lower().startswith("dev") or (may_be_class and name.lower() == "train")
        if is_trusted and not is_ambiguous:
            return parsed.split
        return parsed.split if self._index_directory(parent)[parsed.template] - {parsed.split} else None

    def _index_directory_uncached(self, directory: str) -> dict[str, set[str]]:
        splits_by_template = defaultdict(set)
        for name in self._list_names(directory):
            if parsed := _parse_name(filenames.parse_filename(name).stem):
                splits_by_template[parsed.template].add(parsed.split)
        return splits_by_template


def list_children(paths: Iterable[str], directory: str) -> set[str]:
    """Return the names in `directory`, given the `paths` of all files."""
    prefix = posixpath.join(directory, "")
    return {path.removeprefix(prefix).partition("/")[0] for path in paths if path.startswith(prefix)}


@lru_cache(4096)
def _parse_name(name: str) -> _SplitName | None:
    for word in _WORD.finditer(name):
        try:
            split = fields.parse_split(word[0])
        except BadRecord:
            continue
        if split:
            return _SplitName(split, (name[: word.start()] + name[word.end() :]).lower())
    return None
