import gzip
import tarfile
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler

import pytest

from pipeline import writers
from pipeline.errors import SourceError
from pipeline.sources.discovery import listing
from tests.factories import make_drawing, read_sources, serve_http, summarize_drawings
from tests.io.servers import serve_files
from tests.sources.results import write_file

SVG = '<svg><path d="M0 0 1 1"/></svg>'
LINE = writers.format_ndjson(make_drawing(0))


@pytest.fixture
def no_retry_delay(monkeypatch):
    monkeypatch.setattr("pipeline.io.http.INITIAL_DELAY_SECONDS", 0.001)


def test_directories_globs_archives_and_urls_give_the_same_drawings(tmp_path):
    root = tmp_path / "data"
    files = {"cat/1.svg": SVG, "dog/1.svg": SVG, "README.md": "hello", "__MACOSX/cat/._1.svg": "metadata"}
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as zip_file, tarfile.open(tmp_path / "a.tgz", "w:gz") as tar_file:
        for name, text in files.items():
            zip_file.write(write_file(root / name, text), name)
            tar_file.add(root / name, name)
    with serve_http(partial(SimpleHTTPRequestHandler, directory=tmp_path)) as url:
        local_sources = [
            root,
            f"{root}/*/*.svg",
            tmp_path / "a.zip",
            tmp_path / "a.tgz",
            f"zip://*/*.svg::{tmp_path}/a.zip",
        ]
        for source in [*local_sources, f"{url}/a.zip", f"{url}/data"]:
            drawings, rejects = read_sources(source)
            assert [(drawing.id, drawing.label) for drawing in drawings] == [("cat/1", "cat"), ("dog/1", "dog")], source
            assert not rejects
    assert listing.list_sources([str(root)]).skipped_count == 2
    with pytest.raises(SourceError, match="not a type that can be read"):
        read_sources(root / "README.md")


@pytest.mark.usefixtures("no_retry_delay")
@pytest.mark.parametrize("path", ["a.ndjson", "data", "data/*.ndjson"])
@pytest.mark.parametrize("status", [403, 404, 503])
def test_only_http_404_is_reported_as_a_missing_file(path, status):
    with serve_files({}) as server:
        server.error_statuses += [status] * 100
        with pytest.raises(SourceError) as error:
            listing.list_sources([f"{server.url}/{path}"])
    message = str(error.value).replace(server.url, "")
    assert ("no such file" in message, str(status) in message) == (status == 404, status != 404)


@pytest.mark.usefixtures("no_retry_delay")
@pytest.mark.parametrize("name", ["a.ndjson.gz", "a.ndjson"])
def test_gzip_content_encoding_is_read_after_a_transient_error(name):
    with serve_files({f"/{name}": gzip.compress(LINE)}) as server:
        server.extra_headers["Content-Encoding"] = "gzip"
        server.error_statuses.append(503)
        drawings, rejects = read_sources(f"{server.url}/{name}")
    assert (summarize_drawings(drawings), rejects) == (summarize_drawings([make_drawing(0)]), [])


def test_listing_has_no_password_or_signature():
    with serve_files({"/a@b.ndjson": LINE}) as server:
        result = listing.list_sources([f"{server.url.replace('//', '//me:secret@')}/a@b.ndjson?signature=secret"])
    assert [file.location for file in result.files] == result.roots == [f"{server.url}/a@b.ndjson"]
    assert "secret" not in repr(result)
