"""`combine`: make one run that holds complete copies of its members, and joins their predictions."""

import hashlib
import logging

import numpy as np
import polars as pl

from pipeline.ensembling.options import CombineOptions
from pipeline.ensembling.weights import fit_ensemble_weights, join_members, predict_candidates, select_candidate
from pipeline.errors import RunError, UsageError
from pipeline.execution.session import open_session
from pipeline.io.locations import Directory
from pipeline.models.base.novelty import fit_novelty_quantiles
from pipeline.models.base.options import ModelOptions, get_options_class
from pipeline.models.base.targets import encode_targets
from pipeline.prediction.store_tasks import map_stored_drawings
from pipeline.runs.description import format_val_accuracy
from pipeline.runs.lineage import build_lineage, find_training_overlap, merge_lineages
from pipeline.runs.record import RunRecord
from pipeline.runs.replacement import RunDestination, discard_replacement, list_required_files
from pipeline.runs.run import MEMBERS_DIRECTORY, REPLACEMENT_DIRECTORY, Run
from pipeline.runs.splits import select_labelled_drawings
from pipeline.store.snapshot import Snapshot

logger = logging.getLogger(__name__)

ENSEMBLE_MODEL = "combined"
MAX_FITTED_VALUES = 2**23  # examples times classes times members that the weights are fitted on


def combine(options: CombineOptions) -> Run:
    """Create the ensemble of `options.runs`, or return it unchanged if its members and drawings are the same."""
    members = [Run.open_finished(path) for path in options.runs]
    _check_members(members)
    snapshot = Snapshot.read_latest(Directory.from_path(options.store) if options.store else members[0].locate_store())
    member_lineage = merge_lineages(member.read_lineage() for member in members)
    model_options = _derive_model_options(members)
    drawings = _select_validation_drawings(snapshot, model_options, members, member_lineage)
    lineage = merge_lineages([member_lineage, build_lineage(snapshot, drawings["id"], "validation")])
    record = RunRecord(
        options=model_options,
        classes=members[0].record.classes,
        inputs=[],
        parts=[str(member.record.model) for member in members],
        store=str(snapshot.directory),
        store_id=snapshot.manifest.store_id,
        data=hashlib.sha256(drawings.select("ink", model_options.target_column).write_ndjson().encode()).hexdigest(),
    )

    destination = RunDestination.open(options.out)
    destination.check_integrity(options.replace)
    is_replacement = destination.check_differences(_list_differences(destination, record, members), options.replace)
    if destination.record and destination.record.is_finished and not is_replacement:
        logger.info(f"{destination.directory} is already combined")
        destination.reuse_finished_run(record, lambda: lineage)
    else:
        with destination.lock() as lease:
            record, weights = _fit_ensemble(record, members, snapshot, drawings.sort("row", "id"), options)
            lease.check()
            discard_replacement(destination.directory)
            directory = destination.directory / REPLACEMENT_DIRECTORY if is_replacement else destination.directory
            _write_ensemble(Run(directory, record), members, lineage, weights)
    run = Run.open_finished(options.out)
    for member in run.record.details["parts"]:
        accuracy = format_val_accuracy(member["val_accuracy"])
        logger.info(f"{member['run']} has the weight {member['weight']:.2f}{accuracy}")
    logger.info(f"{run.directory} joins {len(members)} runs{format_val_accuracy(run.record.val_accuracy)}")
    return run


def _check_members(members: list[Run]) -> None:
    if len(members) < 2:
        raise UsageError("name at least two runs to combine")
    first = members[0]
    for member in members:
        member.verify()
        if member.record.options.is_regression:
            raise UsageError(f"{member.directory} predicts a number, and combine joins only class probabilities")
        expected_target = first.record.options.target_column
        if (target := member.record.options.target_column) != expected_target:
            raise RunError(
                f"the runs' targets differ: {first.directory} predicts {expected_target}, "
                f"and {member.directory} predicts {target}"
            )
        if unshared := set(member.record.classes) ^ set(first.record.classes):
            name = min(unshared)
            owner, other = (member, first) if name in member.record.classes else (first, member)
            raise RunError(f'the runs\' classes differ: {owner.directory} has "{name}", and {other.directory} does not')


def _derive_model_options(members: list[Run]) -> ModelOptions:
    """The ensemble has the `--where` and the `--fold` that all its members share."""
    selections = [member.record.options.model_dump(include={"where", "fold"}) for member in members]
    shared = {name: value for name, value in selections[0].items() if all(other[name] == value for other in selections)}
    target = members[0].record.options.target_column
    return get_options_class(ENSEMBLE_MODEL).from_dict({"model": ENSEMBLE_MODEL, "target": target} | shared)


def _select_validation_drawings(
    snapshot: Snapshot, options: ModelOptions, members: list[Run], lineage: pl.DataFrame
) -> pl.DataFrame:
    """Return a bounded sample of the validation drawings that no member was trained on, sorted by content."""
    columns = ["id", "ink", "row", "n_strokes", options.target_column]
    drawings = select_labelled_drawings(snapshot, options, ["val"], columns)
    trained_ids = find_training_overlap(lineage, snapshot, drawings, "val").ids
    drawings = drawings.filter(~pl.col("id").is_in(trained_ids.implode())).sort("ink", "id")
    stroke_counts = pl.col("n_strokes")
    preceding_examples = stroke_counts.cum_sum() - stroke_counts if options.labels_strokes else pl.int_range(pl.len())
    return drawings.filter(preceding_examples * len(members[0].record.classes) * len(members) < MAX_FITTED_VALUES)


def _list_differences(destination: RunDestination, record: RunRecord, members: list[Run]) -> list[str]:
    existing = destination.record
    if existing is None:
        return []
    differences = existing.list_differences(record)
    if differences or destination.corruption or not existing.is_finished:
        return differences
    # Members with equal weights can still predict differently, for example with another --balance.
    copies = Run(destination.directory, existing).read_members()
    is_equal = [copy.compute_fingerprint() for copy in copies] == [member.compute_fingerprint() for member in members]
    return [] if is_equal else ["other members"]


def _fit_ensemble(
    record: RunRecord, members: list[Run], snapshot: Snapshot, drawings: pl.DataFrame, options: CombineOptions
) -> tuple[RunRecord, np.ndarray]:
    """Return `record` with the validation results, and the members' weights."""
    batches = [np.empty((1, 0, len(record.classes), len(members)), np.float32)]
    if drawings.is_empty():
        logger.info("the store has no validation drawings that are new to all runs, so their weights are equal")
    else:
        function = f"{predict_candidates.__module__}:{predict_candidates.__name__}"
        with open_session(options.address, options.executor):
            results = map_stored_drawings(
                function, members, snapshot, drawings, options.device, trust_code=options.trust_code
            )
            batches = [candidates for _, candidates in results]
    targets = encode_targets(drawings, record.options.target_column, record.classes)
    labels = targets[targets >= 0]
    candidates = np.concatenate(batches, 1)[:, targets >= 0]
    log_probabilities, prefix_weight = select_candidate(candidates, labels)
    weights = fit_ensemble_weights(log_probabilities, labels)
    joined = join_members(log_probabilities, weights)

    def compute_accuracy(scores: np.ndarray) -> float | None:
        return float((scores.argmax(1) == labels).mean()) if len(labels) else None

    standalone = candidates[-1]  # in which each member has its own prefix weight
    summaries = [
        {
            "run": member.name,
            "weight": round(float(weight), 4),
            "val_accuracy": compute_accuracy(standalone[..., index]),
        }
        for index, (member, weight) in enumerate(zip(members, weights, strict=True))
    ]
    details = {"val_accuracy": compute_accuracy(joined), "parts": summaries, "unfinished_weight": prefix_weight}
    novelty = None if record.options.labels_strokes else fit_novelty_quantiles(np.exp(joined))
    return record.replace(details=details, novelty=novelty), weights


def _write_ensemble(run: Run, members: list[Run], lineage: pl.DataFrame, weights: np.ndarray) -> None:
    run.write_record()  # first, so that an interrupted attempt is recognised as a run
    for index, member in enumerate(members):
        for name in list_required_files(member):
            run.directory.link_or_copy(f"{MEMBERS_DIRECTORY}/{index}/{name}", member.directory, name)
    run.write_lineage(lineage)
    member_hashes = np.frombuffer(bytes.fromhex("".join(run.record.parts)), np.uint8)
    run.write_model({"weights": weights, "parts": member_hashes})  # the ensemble's own hash covers its members
