"""Resolves the options of `extract` to feature sets, and registers them. One set never mixes rows of two definitions.

A set that `--replace` redefines stays readable. Its replacement is a pending feature set until it is complete.
"""

import re
import secrets
from dataclasses import dataclass

from pipeline.drawing import RESERVED_COLUMNS
from pipeline.errors import CorruptionError, StoreError, UsageError
from pipeline.extraction.options import ExtractOptions
from pipeline.features import registry
from pipeline.features.weights import IMAGENET, RANDOM, format_origin, load_stored_weights, load_weights
from pipeline.io.locations import Directory
from pipeline.io.tensors import Tensors, write_tensors
from pipeline.runs.run import resolve_weights
from pipeline.store.features import commits, failures
from pipeline.store.format.records import FeatureDefinition, FeatureSet, Manifest
from pipeline.store.snapshot import Snapshot
from pipeline.store.writer import StoreWriter

_RENDER_OPTIONS = {"size", "line_width", "span", "fit"}
_NAME_PATTERN = re.compile(r"\w[\w.:/@+~-]{0,199}")


@dataclass(frozen=True)
class FeatureRequest:
    """A feature set that the command is to compute."""

    name: str
    definition: FeatureDefinition
    weights_origin: str | None
    weights: Tensors | None = None  # None if the stored weights apply and have not been loaded
    trust_code: bool = False

    def load_weights(self, directory: Directory, features: FeatureSet) -> Tensors:
        return _read_stored_weights(directory, features) if self.weights is None else self.weights


@dataclass(frozen=True)
class _WeightsOption:
    """The value of `--weights`, resolved."""

    origin: str | None = None  # a name or a file
    run_definition: FeatureDefinition | None = None  # of the network, if the option names a run


def _read_stored_weights(directory: Directory, features: FeatureSet) -> Tensors:
    try:
        return load_stored_weights(directory, features.weights_file, features.definition)
    except CorruptionError as error:
        raise CorruptionError(
            f"{error}. Run: pipeline verify {directory}, then extract with --weights {features.weights_origin}"
        ) from None


def resolve_requests(
    options: ExtractOptions, stored: dict[str, FeatureSet], corrupt_files: list[str]
) -> list[FeatureRequest]:
    """Return the feature sets that `options` select, given the `stored` ones. Nothing is written."""
    names = list(dict.fromkeys(options.features))
    if options.name and len(names) > 1:
        raise UsageError("--name names one feature set, but --features has several")
    weights = _WeightsOption(*resolve_weights(options.weights)) if options.weights else _WeightsOption()
    network_options = options.model_dump(include={*_RENDER_OPTIONS, "weights", "layer"}, exclude_none=True)
    names = names or [_choose_default(options, weights, stored, bool(network_options))]
    requests = [_resolve_request(options, name, weights, stored, corrupt_files) for name in names]
    if network_options and not any(request.definition.rendering for request in requests):
        raise UsageError(f"--{min(network_options).replace('_', '-')} applies to networks, not to {', '.join(names)}")
    return requests


def _choose_default(
    options: ExtractOptions, weights: _WeightsOption, stored: dict[str, FeatureSet], needs_network: bool
) -> str:
    """Return the feature type or feature set for a command without `--features`."""
    if options.name and options.name in stored:
        return options.name
    if weights.run_definition:
        return weights.run_definition.kind
    if len(stored) == 1 and not options.name and not options.weights:
        ((name, features),) = stored.items()
        if features.definition.rendering or not needs_network:
            return name
    return registry.DEFAULT_FEATURE_TYPE


def _resolve_request(
    options: ExtractOptions,
    requested: str,
    weights: _WeightsOption,
    stored: dict[str, FeatureSet],
    corrupt_files: list[str],
) -> FeatureRequest:
    name = options.name or requested
    if not _NAME_PATTERN.fullmatch(name) or name in RESERVED_COLUMNS:
        raise UsageError(
            f'"{name[:200]}" cannot name a feature set. Give a --name of letters, digits and _.:- that no column has.'
        )
    existing = stored.get(name)
    type_name = existing.definition.kind if existing and requested == name else requested
    base = existing if existing and existing.definition.kind == type_name else None
    feature_type = registry.get_feature_type(type_name)
    layer = options.layer
    if not feature_type.default_weights:  # the options of networks are meant for another feature set
        weights, layer = _WeightsOption(), None
    # A file that the command names is trusted, but not one that a run refers to.
    trust_code = options.trust_code or (weights.origin is not None and weights.run_definition is None)

    if base and _keeps_stored_weights(base, weights, corrupt_files):
        origin = base.weights_origin
        needs_network = _changes_output_dim(options, base.definition, layer)
        tensors = _read_stored_weights(Directory.from_path(options.store), base) if needs_network else None
        trust_code = options.trust_code
    else:
        location = weights.origin or feature_type.default_weights
        origin = location and format_origin(location)
        tensors = load_weights(feature_type, location) if location else {}
    inherited = weights.run_definition or (base.definition if base else None)
    rendering = options.model_dump(include=_RENDER_OPTIONS, exclude_none=True)
    definition = registry.create_definition(type_name, inherited, rendering, tensors, layer, trust_code=trust_code)
    definition = definition.replace(frames=options.resolve_frames(base.definition.frames if base else None))
    request = FeatureRequest(name, definition, origin, tensors, trust_code)
    _check_conflict(request, existing, options.replace)
    return request


def _keeps_stored_weights(base: FeatureSet, weights: _WeightsOption, corrupt_files: list[str]) -> bool:
    """`imagenet` and `random` always mean the same weights, whereas the content of a file may have changed."""
    is_repeated = weights.origin == base.weights_origin and weights.origin in (IMAGENET, RANDOM)
    is_unchanged = weights.origin is None or (is_repeated and base.weights_file not in corrupt_files)
    return is_unchanged and weights.run_definition is None


def _changes_output_dim(options: ExtractOptions, stored: FeatureDefinition, layer: str | None) -> bool:
    """Return whether the width of a row has to be measured again, which needs the network."""
    is_resized = stored.rendering is not None and options.size not in (None, stored.rendering.size)
    return is_resized or layer not in (None, stored.layer) or (options.replace and stored.layer is not None)


def _check_conflict(request: FeatureRequest, existing: FeatureSet | None, replace: bool) -> None:
    """Raise an error that lists the differences if `request` redefines `existing` without `replace`."""
    if existing is None or replace or existing.definition == request.definition:
        return
    old = _list_settings(existing.definition)
    new = _list_settings(request.definition)
    if old["weights"] != new["weights"]:
        old["weights"] = f"{existing.weights_origin} ({str(old['weights'])[:8]})"
        new["weights"] = f"{request.weights_origin} ({str(new['weights'])[:8]})"
    keys = ["kind"] if old["kind"] != new["kind"] else [key for key in old if old[key] != new[key]]
    differences = ", ".join(f"{key} {old[key]}, not {new[key]}" for key in keys)
    raise StoreError(
        f'the feature set "{request.name}" has {differences}. Keep both with --name OTHER, or use --replace.'
    )


def _list_settings(definition: FeatureDefinition) -> dict[str, object]:
    rendering = definition.rendering.model_dump() if definition.rendering else {}
    frames = {None: "all", 1: "last"}.get(definition.frames, definition.frames)
    return definition.model_dump(exclude={"rendering"}) | rendering | {"frames": frames}


def register_feature_set(writer: StoreWriter, request: FeatureRequest, replace: bool) -> FeatureSet:
    """Commit the feature set of `request` and return it. It is pending if its name has another definition."""
    name, directory = request.name, writer.directory

    def add_feature_set(snapshot: Snapshot) -> tuple[Snapshot, FeatureSet]:
        manifest = snapshot.manifest
        existing = manifest.features.get(name)
        if name in manifest.columns and existing is None:
            raise StoreError(f'the store has a column "{name}". Give the feature set another --name.')
        _check_conflict(request, existing, replace)
        # Names with equal definitions share their rows, and an interrupted replacement is resumed.
        matches = (features for features in manifest.all_feature_sets if features.definition == request.definition)
        features = next(matches, None) or _create_feature_set(directory, manifest, request)
        if existing and existing.definition != request.definition:
            return snapshot.replace(pending_features=manifest.pending_features | {name: features}), features
        snapshot = snapshot.replace(features=manifest.features | {name: features})
        return _drop_pending(snapshot, name) if replace else snapshot, features

    features = writer.apply(add_feature_set)
    if features.weights_file and features.weights_file in commits.list_corrupt_files(directory):
        write_tensors(directory, features.weights_file, request.load_weights(directory, features))
        directory.delete_files([commits.get_marker_path(features.weights_file)])
    return features


def _create_feature_set(directory: Directory, manifest: Manifest, request: FeatureRequest) -> FeatureSet:
    """Return the record of a new feature set, after writing its weights unless the store has them."""
    definition = request.definition
    files = [
        other.weights_file for other in manifest.all_feature_sets if other.definition.weights == definition.weights
    ]
    weights_file = files[0] if files else None
    if not files and request.weights and request.weights_origin != RANDOM:
        weights_file = f"weights/{secrets.token_hex(10)}.safetensors"
        write_tensors(directory, weights_file, request.weights)
    slug = re.sub(r"[^a-z0-9]+", "-", request.name.lower())[:40]
    path = f"features/{slug}-{secrets.token_hex(6)}.zarr"
    return FeatureSet(
        definition=definition, path=path, weights_origin=request.weights_origin, weights_file=weights_file
    )


def commit_replacement(writer: StoreWriter, name: str, features: FeatureSet) -> None:
    """Make `features`, whose rows are complete, the feature set `name` if it is still pending."""

    def promote_pending(snapshot: Snapshot) -> Manifest:
        current = find_feature_set(snapshot.manifest, name, features)
        if snapshot.manifest.features.get(name) == current:
            return snapshot.manifest
        return _drop_pending(snapshot.replace(features=snapshot.manifest.features | {name: current}), name).manifest

    writer.commit(promote_pending)


def _drop_pending(snapshot: Snapshot, name: str) -> Snapshot:
    pending = {other: features for other, features in snapshot.manifest.pending_features.items() if other != name}
    return failures.prune_failures(snapshot.replace(pending_features=pending))


def find_feature_set(manifest: Manifest, name: str, features: FeatureSet) -> FeatureSet:
    """Return the latest record of `features`, which is the feature set `name` or its pending replacement."""
    for candidate in (manifest.features.get(name), manifest.pending_features.get(name)):
        if candidate and candidate.path == features.path:
            return candidate
    raise StoreError(f'another command replaced or removed the feature set "{name}" during this extraction')
