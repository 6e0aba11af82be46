"""The names of a store's files, and its Zarr metadata, which is derived from the manifest and never read back."""

import json
import re
from typing import get_args
from urllib.parse import unquote

from pipeline.store.format.records import FeatureDefinition, Manifest, TableName

CHUNK_BYTES = 2**18  # the least that a query reads
ZSTD_LEVEL = 1
DIRECTORIES = (*get_args(TableName), "manifests", "features", "weights", "staging", "writers", "damaged")
_STORE_FILE_PATTERN = re.compile(
    "|".join(
        [
            r"[a-z_]+/[0-9a-f]{20}\.parquet(\.spare)?",
            r"manifests/\d{8}\.json(\.spare)?|latest\.json",
            r"features/[a-z0-9-]*-[0-9a-f]{12}\.zarr/(zarr\.json|c\.\d+\.0|commits/\d+\.json)",
            r"weights/[0-9a-f]{20}\.safetensors",
            r"staging/([0-9a-f]{16}/.+|probe-[0-9a-f]{12})",
            r"writers/(waiting/)?[0-9a-f]{16}",
        ]
    )
)


def is_store_file(path: str) -> bool:
    """Return whether this package creates files with such a path. Any other file is the user's, and is not touched."""
    path = re.sub(r"\.[0-9a-f]{12}\.partial$", "", path)
    if path.startswith("damaged/"):
        path = unquote(path.removeprefix("damaged/"))
    return bool(_STORE_FILE_PATTERN.fullmatch(path))


def get_chunk_rows(definition: FeatureDefinition, shard_rows: int) -> int:
    """Return the largest power of two of rows that fits in CHUNK_BYTES and in a shard."""
    row_bytes = definition.width * (2 if definition.dtype == "float16" else 4)
    return min(shard_rows, 2 ** (max(1, CHUNK_BYTES // row_bytes).bit_length() - 1))


def build_array_metadata(definition: FeatureDefinition, rows: int, shard_rows: int) -> bytes:
    """Return the content of zarr.json for an array with `rows` rows."""
    little_endian = {"name": "bytes", "configuration": {"endian": "little"}}
    crc32c = {"name": "crc32c"}
    zstd = {"name": "zstd", "configuration": {"level": ZSTD_LEVEL, "checksum": False}}
    sharding = {
        "chunk_shape": [get_chunk_rows(definition, shard_rows), definition.width],
        "codecs": [little_endian, zstd, crc32c],
        "index_codecs": [little_endian, crc32c],
        "index_location": "end",
    }
    metadata = {
        "zarr_format": 3,
        "node_type": "array",
        "shape": [rows, definition.width],
        "data_type": definition.dtype,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [shard_rows, definition.width]}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
        "fill_value": "NaN",  # a missing shard must not read as zeros
        "codecs": [{"name": "sharding_indexed", "configuration": sharding}],
        "dimension_names": ["row", "feature"],
        "attributes": {"definition": definition.model_dump(exclude_none=True)},
    }
    return json.dumps(metadata, indent=1).encode()


def build_metadata_files(manifest: Manifest) -> dict[str, bytes]:
    """Return the path and content of each zarr.json, with which plain Zarr opens the feature sets."""
    return {
        f"{features.path}/zarr.json": build_array_metadata(features.definition, manifest.next_row, manifest.shard_rows)
        for features in manifest.all_feature_sets
    }
