"""`similar`: exact nearest neighbours by cosine similarity, streamed over the store."""

import os
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pipeline.argument_types import DataFrameLike
from pipeline.drawing import Indices, Ink, InkBatch, Reject
from pipeline.errors import SourceError, StoreError, UsageError
from pipeline.io.urls import is_url
from pipeline.querying.options import SimilarOptions
from pipeline.render.frames import count_frames, select_frames
from pipeline.sources import reading
from pipeline.sources.normalization import normalize_text
from pipeline.store.features import commits, shards
from pipeline.store.reader import StoreReader

ROW_BATCH_SIZE = 2048
QUERY_BATCH_SIZE = 2048
TEXT_PROMPT = "a sketch of {}."

Vectors = NDArray[np.float32]


class _Queries(NamedTuple):
    names: list[str]
    vectors: NDArray[np.floating]
    inks: list[Ink] | None = None  # of queries from a source or a data frame
    are_ids: bool = False


def find_similar(store: StoreReader, options: SimilarOptions, frame: DataFrameLike | None = None) -> pl.DataFrame:
    """Return the nearest drawings to each query, nearest first.

    Args:
        store: The store to search.
        options: Has the queries as ids, a source or descriptions, unless `frame` is given.
        frame: A data frame of query drawings, in any layout that `ingest` reads.

    Returns:
        The columns `query`, `id`, `label`, `split`, `stroke` (the last one of the matching frame) and `similarity`.
    """
    if bool(options.queries) + bool(options.text) + (frame is not None) != 1:
        raise UsageError("give exactly one of: ids or a source, --text, or a data frame")
    name = store.resolve_feature_name(options.features)
    drawings = store.filter_drawings(options.where)
    commits.require_extracted(store.snapshot(), name, drawings)
    queries = _load_queries(store, name, options, frame)
    similarities, indices, strokes = _search_drawings(store, name, drawings, queries, options)
    result = drawings[indices.ravel().astype(np.int64)].select(
        pl.Series("query", queries.names, pl.String).gather(np.arange(len(queries.names)).repeat(indices.shape[1])),
        "id",
        "label",
        "split",
        stroke=strokes.ravel().astype(np.int64),
        similarity=np.minimum(similarities.ravel(), 1),
    )
    result = result.filter(pl.col("similarity").is_finite())
    if options.picture:
        from pipeline.querying import plotting  # matplotlib is slow to import

        names = queries.names[: plotting.MAX_QUERIES]
        inks = list(store.snapshot().read_inks(store.find_drawings(names))) if queries.are_ids else queries.inks
        plotting.plot_neighbours(store, result, names, inks, options).save(options.picture, options.replace)
    return result


def _search_drawings(
    store: StoreReader, name: str, drawings: pl.DataFrame, queries: _Queries, options: SimilarOptions
) -> NDArray[np.float64]:
    """Return the similarity, the index in `drawings` and the stroke of the best matches, as [3, query, rank]."""
    snapshot = store.snapshot()
    feature_set = snapshot.get_feature_set(name)
    frames = feature_set.definition.frames if options.partial else 1
    stroke_counts = drawings["n_strokes"].to_numpy()
    first_rows = drawings["row"].to_numpy()
    frame_counts = count_frames(stroke_counts, frames).astype(np.int64)
    indices_by_id = dict(zip(drawings["id"], range(len(drawings)), strict=True)) if queries.are_ids else {}
    excluded = np.array([indices_by_id.get(id, -1) for id in queries.names])  # a stored query does not match itself
    vectors, scales = _convert_vectors(queries.vectors)
    vectors = vectors * scales[:, None]
    best = np.empty((3, len(vectors), 0))
    boundaries = np.flatnonzero(np.diff(frame_counts.cumsum() // ROW_BATCH_SIZE)) + 1
    for batch in np.split(np.arange(len(drawings)), boundaries) if len(drawings) else []:
        strokes = select_frames(stroke_counts[batch], frames)
        rows = first_rows[batch].repeat(frame_counts[batch]) + strokes
        candidates, scales = _convert_vectors(shards.read_rows(snapshot, feature_set, rows))
        merged = []
        for start in range(0, len(vectors), QUERY_BATCH_SIZE):
            selection = slice(start, start + QUERY_BATCH_SIZE)
            scores, columns = _select_best_frames(vectors[selection] @ candidates.T * scales, frame_counts[batch])
            scores[excluded[selection, None] == batch] = -np.inf
            matches = np.dstack([best[:, selection], np.stack(np.broadcast_arrays(scores, batch, strokes[columns]))])
            merged.append(
                np.take_along_axis(matches, np.argsort(-matches[0], kind="stable")[None, :, : options.top], 2)
            )
        best = np.concatenate(merged, axis=1)
    return best


def _convert_vectors(rows: NDArray[np.floating]) -> tuple[Vectors, Vectors]:
    """Return `rows` as float32, and their inverse norms. polars converts float16 four times as fast as numpy."""
    values = pl.Series(rows.ravel()).cast(pl.Float32).to_numpy().reshape(rows.shape)
    return values, 1 / np.maximum(np.sqrt(np.vecdot(values, values)), 1e-30)


def _select_best_frames(scores: Vectors, frame_counts: Indices) -> tuple[Vectors, Indices]:
    """Return the score and the column of each drawing's most similar frame, so that no drawing is listed twice."""
    starts = frame_counts.cumsum() - frame_counts
    maxima = np.maximum.reduceat(scores, starts, axis=1)
    columns = np.where(scores == maxima.repeat(frame_counts, axis=1), np.arange(scores.shape[1]), scores.shape[1] - 1)
    return maxima, np.minimum.reduceat(columns, starts, axis=1)


def _load_queries(store: StoreReader, name: str, options: SimilarOptions, frame: DataFrameLike | None) -> _Queries:
    if options.text:
        return _Queries(options.text, _embed_descriptions(store, name, options.text))
    if frame is None and not _is_source(store, options.queries):
        return _load_stored_queries(store, name, options)
    names = []
    inks = []
    for record in reading.read_sources(options.queries if frame is None else frame, options):
        if isinstance(record, Reject):
            raise SourceError(str(record))
        names.append(record.drawing.id)
        inks.append(record.drawing.ink)
    return _Queries(names, _embed_inks(store, name, InkBatch.from_inks(inks), options), inks)


def _is_source(store: StoreReader, queries: list[str]) -> bool:
    """Return whether `queries` is one path or URL that is not also an id in `store`."""
    first, *others = queries
    exists = not others and (is_url(first) or os.path.exists(first))
    return exists and store.filter_drawings(pl.col("id") == normalize_text(first)).is_empty()


def _load_stored_queries(store: StoreReader, name: str, options: SimilarOptions) -> _Queries:
    try:
        drawings = store.find_drawings(options.queries)
    except StoreError as error:
        raise StoreError(f"{error}, and there is no such file") from None
    ids = drawings["id"].to_list()
    feature_set = commits.require_extracted(store.snapshot(), name, drawings)
    if options.strokes and feature_set.definition.frames:  # that frame may not be stored
        vectors = _embed_inks(store, name, store.snapshot().read_inks(drawings), options)
    else:
        rows = drawings["row"] + drawings["n_strokes"].clip(upper_bound=options.strokes) - 1
        vectors = shards.read_rows(store.snapshot(), feature_set, rows.to_numpy())
    return _Queries(ids, vectors, are_ids=True)


def _embed_inks(store: StoreReader, name: str, inks: InkBatch, options: SimilarOptions) -> NDArray[np.floating]:
    """Compute the row of each drawing after `options.strokes` strokes, as `extract` would."""
    from pipeline.features import registry, weights  # slow to import, and not needed for stored queries

    feature_set = store.snapshot().get_feature_set(name)
    definition = feature_set.definition
    tensors = weights.load_stored_weights(store.directory, feature_set.weights_file, definition)
    extractor = registry.build_extractor(definition, tensors, "cpu", trust_code=options.trust_code)
    strokes = inks.drawing_offsets[:-1] + np.diff(inks.drawing_offsets).clip(1, options.strokes) - 1
    return registry.cast_rows(definition, registry.extract_strokes(extractor, inks, strokes))


def _embed_descriptions(store: StoreReader, name: str, descriptions: list[str]) -> Vectors:
    from pipeline.features import registry, weights

    feature_set = store.snapshot().get_feature_set(name)
    tensors = weights.load_stored_weights(store.directory, feature_set.weights_file, feature_set.definition)
    return registry.embed_texts(feature_set.definition, tensors, list(map(TEXT_PROMPT.format, descriptions)))
