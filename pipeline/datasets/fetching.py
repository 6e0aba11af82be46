"""The `fetch` step: downloads of Quick, Draw! and TU-Berlin."""

import logging
import re
import zipfile
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from pipeline.datasets.options import FetchOptions
from pipeline.drawing import SPLITS
from pipeline.errors import SourceError, UsageError
from pipeline.io.downloads import download_file
from pipeline.io.locations import Directory, Location
from pipeline.io.outputs import write_outputs
from pipeline.io.urls import is_url

logger = logging.getLogger(__name__)

QUICKDRAW_URL = "https://storage.googleapis.com/quickdraw_dataset/full/simplified"
TU_BERLIN_URL = "https://cybertron.cg.tu-berlin.de/eitz/projects/classifysketch"
TU_BERLIN_LISTS_URL = "https://raw.githubusercontent.com/val-iisc/sketch-obj-rec/master/src/eitz/160/aux"
TU_BERLIN_ARCHIVE = "sketches_svg.zip"
IMAGES_PER_SKETCH = 30  # the authors' split lists name this many augmented images of each sketch


def fetch_dataset(options: FetchOptions) -> Path:
    """Download the data set that `options` names, and return its directory."""
    if is_url(options.to):
        raise UsageError(f"--to must be a local directory, not {Location(options.to)}")
    directory = Path(options.to).expanduser()
    if options.dataset == "quickdraw":
        _fetch_quickdraw(options.categories, directory, options.limit, options.mirror)
    elif options.categories or options.limit:
        raise UsageError("tu-berlin is downloaded in full; categories and --limit apply only to quickdraw")
    else:
        _fetch_tu_berlin(directory, options.mirror, options.replace)
    logger.info("the data is in %s", directory)
    return directory


def _locate_file(base_url: str, name: str) -> Location:
    """Return the location of `name` below `base_url`, whose query string is kept at the end."""
    base, separator, query = base_url.partition("?")
    return Location(f"{base.rstrip('/')}/{quote(name)}{separator}{query}")


def _fetch_quickdraw(categories: Sequence[str], directory: Path, limit: int | None, mirror: str | None) -> None:
    if not categories:
        raise UsageError('name the categories, as in: pipeline fetch quickdraw cat "alarm clock" --to data')
    for category in categories:
        if not re.fullmatch(r"\w[\w -]*", category):
            raise UsageError(f'"{category}" is not the name of a Quick, Draw! category')
    for name in (f"{category}.ndjson" for category in categories):
        source = _locate_file(mirror or QUICKDRAW_URL, name)
        download_file(source, directory / name, signature=b"{", max_lines=limit, extend=True)


def _fetch_tu_berlin(directory: Path, mirror: str | None, replace: bool) -> None:
    """Extract the sketches of the paper's 160 categories into tu-berlin/, and write their split lists to splits/."""
    archive_path = directory / "downloads" / TU_BERLIN_ARCHIVE
    download_file(_locate_file(mirror or TU_BERLIN_URL, TU_BERLIN_ARCHIVE), archive_path, signature=b"PK")
    split_lists = {}
    for split in SPLITS:
        list_path = directory / "downloads" / f"{split}_split_files.txt"
        download_file(_locate_file(mirror or TU_BERLIN_LISTS_URL, list_path.name), list_path)
        sketches = read_sketch_names(list_path)
        _extract_sketches(archive_path, sketches, directory / "tu-berlin")
        split_lists[f"tu-berlin-{split}.txt"] = "".join(f"{sketch}\n" for sketch in sketches).encode()
    write_outputs(Directory.from_path(directory / "splits"), split_lists, replace)


def _extract_sketches(archive_path: Path, sketches: Sequence[str], output_directory: Path) -> None:
    """Extract those of `sketches` that `output_directory` lacks, or that an interrupted extraction truncated."""
    try:
        with zipfile.ZipFile(archive_path) as archive:
            members = {Path(name).name: name for name in archive.namelist()}
            for sketch in sketches:
                target = output_directory / sketch
                if target.name not in members:
                    raise SourceError(f"a split list names {sketch}, which {archive_path} does not contain")
                content = archive.read(members[target.name])
                existing = target.read_bytes() if target.exists() else b""
                if existing != content and content.startswith(existing):
                    target.parent.mkdir(parents=True, exist_ok=True)
                    target.write_bytes(content)
    except zipfile.BadZipFile as error:
        raise SourceError(f"{archive_path} is corrupt ({error}). Delete it and fetch again.") from None


def read_sketch_names(path: Path) -> list[str]:
    """Return the distinct sketches, as CATEGORY/NUMBER.svg, whose images one of the authors' split lists names."""
    names = []
    for line_number, line in enumerate(path.read_text("utf-8", "replace").splitlines(), 1):
        if image := re.search(r"/(\w[^/\\]*)/(\d+)\.png", line):
            names.append(f"{image[1]}/{(int(image[2]) - 1) // IMAGES_PER_SKETCH + 1}.svg")
        elif line.strip():
            raise SourceError(f"{path}, line {line_number}: expected an image path. Delete the file and fetch again.")
    return list(dict.fromkeys(names))
