import gzip

import pytest

from pipeline.sources.records import REMOVED_BACKGROUND
from tests.sources.results import list_channels, list_strokes, read_source, write_file

NOTEBOOK = b"""<xournal>
<page><background color="#ffffffff"/>
  <layer><stroke tool="pen" color="#000000ff" width="2 1 1.5">0 1 2 3 4 5</stroke><text>hello</text></layer>
  <layer>
    <stroke tool="eraser" color="#fefefeff" width="9">0 0 9 9</stroke>
    <stroke tool="pen" color="#ffffffff" width="9">0 0 9 9</stroke>
    <stroke tool="highlighter" color="#ffff007f" width="9">6 7 8 9</stroke>
  </layer>
</page>
<page><layer><stroke width="1">1 2 3</stroke></layer></page>
<page><layer><stroke width="1">1 2</stroke></layer></page>
<page><layer/></page>
</xournal>"""


@pytest.mark.parametrize("content", [gzip.compress(NOTEBOOK), NOTEBOOK], ids=["gzip", "plain"])
def test_each_page_is_a_drawing(tmp_path, content):
    result = read_source(write_file(tmp_path / "notes.xopp", content))
    first, third = result.drawings
    assert (first.id, first.label, third.id) == ("notes#1", None, "notes#3")
    assert list_strokes(first) == [[[0, 2, 4], [1, 3, 5]], [[6, 8], [7, 9]]]
    assert (list_channels(first), list_channels(third)) == ({"pressure": [0.5, 0.75, 0.75, None, None]}, {})
    assert [(reject.position, "3 coordinates" in reject.reason) for reject in result.rejects] == [("page 2", True)]
    assert result.counts == {REMOVED_BACKGROUND: 2, "Xournal++ pages without strokes were skipped": 1}


def test_whiteout_strokes_are_kept_on_request(tmp_path):
    result = read_source(write_file(tmp_path / "notes.xopp", NOTEBOOK), keep_background=True)
    assert result.drawings[0].ink.n_strokes == 4
    assert REMOVED_BACKGROUND not in result.counts


def test_truncated_notebook_is_rejected(tmp_path):
    (reject,) = read_source(write_file(tmp_path / "notes.xopp", gzip.compress(NOTEBOOK)[:-20])).rejects
    assert "cut off" in reject.reason
