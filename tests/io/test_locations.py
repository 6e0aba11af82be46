import pytest

from pipeline.io.locations import Directory, Location, get_cache_directory


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://user:p@ss@host/a.bin?signature=secret", "https://host/a.bin"),
        ("ftp://user:secret@host/what?.svg", "ftp://host/what?.svg"),
        ("/data/me@home/what?.svg", "/data/me@home/what?.svg"),
    ],
)
@pytest.mark.parametrize("location_type", [Location, Directory])
def test_printing_redacts_credentials(location_type, url, expected):
    location = location_type.from_path(url)
    assert (f"{location}", repr(location)) == (expected, f"{location_type.__name__}({expected!r})")
    assert location.url == url


def test_file_in_directory_keeps_credentials_in_url():
    assert (Directory("ftp://user:secret@host") / "a").locate("b").url == "ftp://user:secret@host/a/b"


@pytest.mark.parametrize("path", ["https://host/my%20model.SafeTensors?download=a.b", "my model.SafeTensors"])
def test_name_and_suffix_ignore_query_string(path):
    location = Location.from_path(path)
    assert (location.name, location.suffix) == ("my model.SafeTensors", ".safetensors")


def test_create_file_keeps_existing_content(tmp_path):
    directory = Directory.from_path(tmp_path)
    assert directory.create_file("a/b", b"first")
    assert not directory.create_file("a/b", b"second")
    assert directory.list_sizes() == {"a/b": len(b"first")}


def test_failed_write_names_target_and_leaves_no_temporary_file(tmp_path):
    (tmp_path / "a").mkdir()
    with pytest.raises(IsADirectoryError, match=rf": '{tmp_path}/a'$"):
        Directory.from_path(tmp_path).write_bytes("a", b"")
    assert list(tmp_path.iterdir()) == [tmp_path / "a"]


def test_cache_directory_follows_xdg_cache_home(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert get_cache_directory() == tmp_path / "stroke-pipeline"
