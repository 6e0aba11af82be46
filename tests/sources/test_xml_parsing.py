import pytest

from pipeline.errors import BadRecord
from pipeline.sources.xml_parsing import parse_xml
from tests.factories import read_sources
from tests.io.servers import serve_files
from tests.sources.results import write_file


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "iso-8859-1"])
def test_declared_encodings_and_byte_order_marks_are_read(encoding):
    text = f'<?xml version="1.0" encoding="{encoding.removesuffix("-sig")}"?><x:a xmlns:x="urn:x">é</x:a>'
    root = parse_xml(text.encode(encoding))
    assert (root.tag, root.text) == ("a", "é")


def test_error_line_includes_leading_blank_lines():
    with pytest.raises(BadRecord, match="on line 4"):
        parse_xml(b'\n\n<?xml version="1.0"?>\n<a></b>')


@pytest.mark.parametrize(("extension", "root"), [("svg", "svg"), ("inkml", "ink")])
def test_external_entities_and_references_are_not_loaded(tmp_path, extension, root):
    entity = write_file(tmp_path / "entity.txt", "1 1, 2 2")
    with serve_files({}) as server:
        url = server.url
        body = f'<path d="M0 0 1 1"/><image href="{url}/i"/><use href="{url}/u#a"/><trace>&e;</trace>'
        text = f'<!DOCTYPE {root} SYSTEM "{url}/d" [<!ENTITY e SYSTEM "file://{entity}">]><{root}>{body}</{root}>'
        drawings, rejects = read_sources(write_file(tmp_path / f"a.{extension}", text))
    assert (drawings, len(rejects), server.requested_paths) == ([], 1, [])
