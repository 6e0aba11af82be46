import polars as pl

from tests.factories import make_drawing, read_store_contents

DRAWINGS = [make_drawing(seed) for seed in range(9)]


def test_every_kind_of_decision_is_listed(cli, study):
    lists = {"val": study.write_lines("val.txt", 1)}
    study.ingest("a.ndjson", DRAWINGS[:4], split=lists, text_values=["prose"])
    study.store.annotate(pl.DataFrame({"id": [0, 1, 2, 3], "writer": list("wxyz")}))
    assert cli("split", study.path, "--by", "writer", "--folds", 2, "--shares", "60/20/20").status == 0
    study.store.remove(id="3")
    assert study.store.decisions().decisions.select("kind", "description").rows() == [
        ("options", f"text_values = ['prose'] for {study.directory}/a.ndjson"),
        ("list", f"val={study.directory}/val.txt, 1 line, given with {study.directory}/a.ndjson"),
        ("annotate", "writer of 4 drawings, from a data frame"),
        ("split", "60/20/20 by writer, seed 0"),
        ("folds", "2 folds by writer, seed 0"),
        ("remove", "1 drawing: 3"),
    ]
    changes = study.store.decisions(undo=[3]).changes
    assert set(study.read_column("split").values()) == {None} and "No split for 3 drawings" in changes.notes[-1]


def test_removed_drawing_stays_out_until_the_removal_is_undone(cli, study):
    study.ingest("a.ndjson", DRAWINGS[:5])
    before = read_store_contents(study.path)
    study.store.remove(id="3")
    study.store.gc()
    assert "Left out 1 drawing" in study.ingest("a.ndjson", DRAWINGS[:5]).notes[0]
    assert "3" not in study.read_column("ink")
    assert study.store.snapshot().scan_table("strokes").collect().height == 12
    listed = cli("decisions", study.path, "--json").json["decisions"]
    assert listed == [{"number": 1, "kind": "remove", "description": "1 drawing: 3"}]
    assert "no decision 2" in cli("decisions", study.path, "--undo", 2).err
    assert "Ingest their sources" in cli("decisions", study.path, "--undo", 1).err
    study.ingest("a.ndjson")
    assert read_store_contents(study.path).equals(before)


def test_removing_a_source_keeps_shared_drawings_and_is_undone_by_ingest(study):
    study.ingest("a.ndjson", DRAWINGS[:5])
    study.ingest("b.ndjson", DRAWINGS[3:])
    before = study.read_column("split")
    assert study.store.remove(source=study.directory / "b.ndjson") == 4
    assert study.ingest("b.ndjson").added == 4
    assert study.read_column("split") == before
