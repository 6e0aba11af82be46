import numpy as np
import zarr.core.codec_pipeline

import pipeline


def test_array_has_the_stored_rows_under_every_codec_pipeline_of_zarr(tiny_store):
    store = pipeline.open(tiny_store)
    strokes = store.strokes("geometry").collect()
    names = [
        name for name in vars(zarr.core.codec_pipeline) if name.endswith("CodecPipeline") and name != "CodecPipeline"
    ]
    assert "BatchedCodecPipeline" in names
    for name in names:
        with zarr.config.set({"codec_pipeline.path": f"zarr.core.codec_pipeline.{name}"}):
            array = store.array("geometry")
            assert np.array_equal(array[:][strokes["row"]], strokes["geometry"].to_numpy())
    # The fused pipeline of later versions would prefer this method to `get`.
    assert not hasattr(array.store, "get_sync")
