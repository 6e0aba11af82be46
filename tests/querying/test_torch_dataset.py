import numpy as np
import torch

import pipeline
from tests.factories import make_ink, read_store_contents


def test_batch_is_padded_and_has_points_channels_stroke_values_and_user_columns(detailed_store):
    pipeline.extract([], detailed_store, features="geometry")
    store = pipeline.open(detailed_store)
    dataset = store.dataset("geometry")
    (batch,) = torch.utils.data.DataLoader(dataset, 2, collate_fn=dataset.collate, num_workers=1, timeout=60)
    assert (batch["id"], batch["writer"], batch["column_target"]) == (["-1", "1"], ["007", None], [7, None])
    assert [batch[key].tolist() for key in ("target", "n_strokes", "n_points")] == [[0, 1], [2, 3], [10, 15]]
    assert dataset.stroke_classes == ["leg"]
    assert batch["stroke_targets"].tolist() == [[0, -1, -1], [-1, -1, -1]]
    assert batch["stroke_groups"].tolist() == [[-1, 3, -1], [-1, -1, -1]]
    assert np.array_equal(batch["points"][0], np.pad(make_ink(0, 2).points.T, [(0, 5), (0, 0)]))
    assert torch.equal(batch["pressure"][0], batch["points"][0, :, 0] / 256)
    assert batch["pressure"][1].isnan().all()
    assert "azimuth" not in batch
    assert batch["stroke"][0].tolist() == [0] * 5 + [1] * 5 + [-1] * 5
    assert batch["geometry"].shape == (2, 3, 23)
    assert not batch["geometry"][0, 2].any()
    assert store.dataset(points=False)[0].keys().isdisjoint({"points", "pressure", "geometry"})


def test_items_have_the_stored_rows_of_the_default_network(store):
    dataset = pipeline.open(store).dataset(where="label = 'fish'")
    item = dataset[3]
    assert (len(dataset), dataset.classes[item["target"]]) == (14, "fish")
    assert np.array_equal(
        item["alexnet"], read_store_contents(store, "alexnet").filter(id=item["id"])["alexnet"].to_numpy()
    )


def test_items_have_only_selected_frames(frames_store):
    item = frames_store.dataset("every", "two", where="id = '5'")[0]
    assert item["two_stroke"].tolist() == [2, 5]
    assert torch.equal(item["two"], item["every"][[2, 5]])
