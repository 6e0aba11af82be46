"""A feature set as a Zarr array that serves only committed, verified bytes."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from typing import Any, NoReturn

import zarr
from zarr.abc.store import ByteRequest, OffsetByteRequest, RangeByteRequest, Store, SuffixByteRequest
from zarr.core.buffer import Buffer, BufferPrototype

from pipeline.store.features import commits
from pipeline.store.format import paths
from pipeline.store.format.records import FeatureSet
from pipeline.store.snapshot import Snapshot


class CommittedShardStore(Store):
    """A read-only Zarr store.

    It derives from the abstract class: a concrete one has synchronous methods, through which Zarr's fused codec
    pipeline would bypass `get`.
    """

    supports_writes = supports_deletes = supports_listing = False

    def __init__(self, snapshot: Snapshot, features: FeatureSet) -> None:
        super().__init__(read_only=True)
        self.snapshot = snapshot
        self.features = features

    def __eq__(self, other: object) -> bool:
        return isinstance(other, CommittedShardStore) and str(self) == str(other)

    def __str__(self) -> str:
        return f"{self.snapshot.directory}/{self.features.path}"

    async def get(self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None) -> Buffer | None:
        data = await asyncio.to_thread(self._read_key, key, byte_range)
        return None if data is None else prototype.buffer.from_bytes(data)

    async def get_partial_values(
        self, prototype: BufferPrototype, key_ranges: Iterable[tuple[str, ByteRequest | None]]
    ) -> list[Buffer | None]:
        return [await self.get(key, prototype, byte_range) for key, byte_range in key_ranges]

    async def exists(self, key: str) -> bool:
        return await asyncio.to_thread(self._read_key, key, RangeByteRequest(0, 1)) is not None

    def _read_key(self, key: str, byte_range: ByteRequest | None) -> bytes | None:
        manifest = self.snapshot.manifest
        if key == "zarr.json":
            return paths.build_array_metadata(self.features.definition, manifest.next_row, manifest.shard_rows)
        if not key.startswith("c."):
            return None
        shard = int(key.split(".")[1])
        commit = commits.find_readable_commit(self.snapshot, self.features, shard)
        if commit is None:
            return None
        path = commits.get_shard_path(self.features, shard)
        return commits.read_verified_range(self.snapshot.directory, path, commit, *_get_bounds(byte_range, commit.size))

    def _refuse(self, *_: object) -> NoReturn:
        raise NotImplementedError(f"{self} can only be read by key")

    async def set(self, key: str, value: Buffer) -> None:
        self._refuse()

    async def delete(self, key: str) -> None:
        self._refuse()

    def list_prefix(self, prefix: str = "") -> AsyncIterator[str]:
        self._refuse()

    list = list_dir = list_prefix


def _get_bounds(byte_range: ByteRequest | None, size: int) -> tuple[int, int]:
    match byte_range:
        case RangeByteRequest(start, end):
            return start, min(end, size)
        case OffsetByteRequest(offset):
            return offset, size
        case SuffixByteRequest(suffix):
            return max(0, size - suffix), size
    return 0, size


def open_array(snapshot: Snapshot, features: FeatureSet) -> zarr.Array[Any]:
    return zarr.open_array(CommittedShardStore(snapshot, features), mode="r", zarr_format=3)
