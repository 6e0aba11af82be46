import gzip
import io
import pickle
import zipfile

import pytest

from pipeline.errors import StorageError
from pipeline.io import http
from pipeline.io.locations import Location, get_filesystem
from tests.factories import find_free_port
from tests.io.servers import serve_files

CONTENT = bytes(range(256)) * 8
COMPRESSED = gzip.compress(CONTENT)


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(http, "INITIAL_DELAY_SECONDS", 0)
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("a.bin", CONTENT)
    files = {"/a.bin": CONTENT, "/a.bin.gz": COMPRESSED, "/encoded.bin": COMPRESSED, "/short": b"0123456789"}
    with serve_files(files | {"/a.zip": buffer.getvalue()}) as handler:
        yield handler


def list_files(location):
    filesystem, path = get_filesystem(location.url)
    return filesystem.find(path)


@pytest.mark.parametrize("request_file", [Location.get_info, Location.read_all, Location.open_binary, list_files])
@pytest.mark.parametrize("status", [403, 503])
def test_error_status_is_not_reported_as_missing_file(server, request_file, status):
    server.error_statuses = [status] * 20
    url = server.url.replace("://", "://user:secret@")
    with pytest.raises(StorageError, match=rf"^{server.url}/a.bin: the server returned HTTP {status} [\w ]+$") as error:
        request_file(Location(f"{url}/a.bin?signature=secret"))
    assert str(pickle.loads(pickle.dumps(error.value))) == str(error.value)


@pytest.mark.parametrize("request_file", [Location.get_info, Location.read_all])
def test_status_404_raises_file_not_found(server, request_file):
    with pytest.raises(FileNotFoundError):
        request_file(Location(f"{server.url}/absent"))


def test_status_503_is_retried(server):
    location = Location(f"{server.url}/a.bin")
    server.error_statuses = [503] * 4
    assert location.get_info()["size"] == len(CONTENT)
    server.error_statuses = [503] * 4
    assert location.read_all() == CONTENT


def test_closed_port_raises_storage_error(server):
    with pytest.raises(StorageError, match=r"a\.bin: the request failed \(Cannot connect"):
        Location(f"http://127.0.0.1:{find_free_port()}/a.bin").get_info()


@pytest.mark.parametrize(("supports_ranges", "offsets"), [(True, [0, 500, 1000]), (False, [0, 0, 0])])
def test_truncated_response_is_resumed(server, supports_ranges, offsets):
    server.truncation_count = 2
    server.supports_ranges = supports_ranges
    with Location(f"{server.url}/a.bin").open_binary() as stream:
        assert stream.read() == CONTENT
    assert server.requested_offsets == offsets


def test_file_that_changes_during_download_is_an_error(server):
    server.truncation_count = 1
    filesystem, url = get_filesystem(f"{server.url}/a.bin")
    chunks = filesystem.stream_content(url)
    next(chunks)
    server.extra_headers = {"ETag": "new"}
    with pytest.raises(StorageError, match="changed on the server"):
        list(chunks)


def test_timeout_limits_idle_time_and_not_total_duration(server, monkeypatch):
    monkeypatch.setattr(http, "IDLE_TIMEOUT_SECONDS", 0.5)
    server.seconds_per_byte = 0.08
    assert Location(f"{server.url}/short").read_all() == b"0123456789"
    assert server.requested_offsets == [0]
    assert http.get_http_options()["client_kwargs"]["timeout"].total is None


def test_content_encoding_is_decoded_except_for_gzip_files(server):
    server.extra_headers = {"Content-Encoding": "gzip"}
    assert Location(f"{server.url}/a.bin.gz?download=true").read_all() == COMPRESSED
    filesystem, url = get_filesystem(f"{server.url}/encoded.bin")
    assert b"".join(filesystem.stream_content(url, 10)) == CONTENT[10:]


def test_proxy_variable_is_used(server, monkeypatch):
    monkeypatch.setenv("http_proxy", server.url)
    monkeypatch.setenv("no_proxy", "")
    url = f"http://127.0.0.1:{find_free_port()}/a.bin"
    assert Location(url).read_all() == CONTENT
    assert server.requested_paths == [url]


def test_query_string_is_sent_unchanged(server):
    Location(f"{server.url}/a.bin?signature=a%2Fb%3D&x=%7E").read_all()
    assert server.requested_paths == ["/a.bin?signature=a%2Fb%3D&x=%7E"]


def test_chained_url_uses_proxy_variable(server, monkeypatch):
    monkeypatch.setenv("http_proxy", server.url)
    monkeypatch.setenv("no_proxy", "")
    server.supports_ranges = False
    with Location(f"zip://a.bin::simplecache::http://127.0.0.1:{find_free_port()}/a.zip").open_binary() as stream:
        assert stream.read() == CONTENT
