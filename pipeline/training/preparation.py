"""Writing the files that a run needs before it is trained. The caller holds the run's lease."""

import logging
from contextlib import suppress

import polars as pl

from pipeline.errors import RunError
from pipeline.io.locations import Directory
from pipeline.io.progress import format_count
from pipeline.io.tensors import write_tensors
from pipeline.runs.lineage import find_training_overlap, merge_lineages
from pipeline.runs.replacement import RunDestination, check_file_conflicts, discard_replacement, relink_store
from pipeline.runs.run import LINEAGE_FILE, REPLACEMENT_DIRECTORY, Run
from pipeline.runs.splits import select_labelled_drawings
from pipeline.training.planning import RunPlan

logger = logging.getLogger(__name__)


def prepare_run(plan: RunPlan, destination: RunDestination, *, is_replacement: bool, resizes_window: bool) -> Run:
    """Return the run to train: an interrupted one with the fingerprint of `plan`, or else a new one.

    Args:
        plan: The requested run.
        destination: The output directory.
        is_replacement: Whether to train in the subdirectory of a replacement.
        resizes_window: Whether an interrupted run takes the planned window, as it does if --memory is given.
    """
    directory = destination.directory
    if is_replacement:
        check_file_conflicts(directory, plan.record)
        destination = RunDestination(directory / REPLACEMENT_DIRECTORY)
        with suppress(RunError):  # the subdirectory holds only what an interrupted command left
            destination = RunDestination.inspect(destination.directory)
    existing = destination.record
    is_resumable = destination.directory.exists(LINEAGE_FILE) and not destination.corruption
    if existing is None or not is_resumable or existing.list_differences(plan.record):
        discard_replacement(directory)
        return _create_run(plan, destination.directory)
    window = plan.record.window if resizes_window or existing.window is None else existing.window
    run = Run(destination.directory, existing.replace(parent=plan.record.parent, window=window))
    return relink_store(run, plan.record, plan.build_own_lineage)


def _create_run(plan: RunPlan, directory: Directory) -> Run:
    if plan.record.parent and not plan.parent:
        raise RunError(f"{directory} was interrupted before it had read its parent. Give --from {plan.record.parent}.")
    inherited = plan.build_inherited_lineage()
    run = Run(directory, plan.record.replace(test_drawings_seen_by_backbone=_count_leaked_drawings(plan, inherited)))
    run.write_record()
    stored_files = {
        model_input.weights_file: plan.snapshot.get_feature_set(model_input.name).weights_file
        for model_input in plan.record.inputs
        if not plan.record.trains_backbone
    }
    for name, weights in plan.backbones.items():
        stored_file = stored_files.get(name)
        if not (stored_file and directory.try_link(name, plan.snapshot.directory, stored_file)):
            write_tensors(directory, name, weights)
    # Written last: without a lineage, the next attempt creates the run again.
    run.write_lineage(merge_lineages([plan.build_own_lineage(), inherited]))
    return run


def _count_leaked_drawings(plan: RunPlan, inherited: pl.DataFrame) -> int:
    """Return the number of test drawings in the `inherited` lineage, with a warning if there are any."""
    if inherited.is_empty():
        return 0
    test = select_labelled_drawings(plan.snapshot, plan.record.options, ["test"], ["id"])
    leaked_count = len(find_training_overlap(inherited, plan.snapshot, test, "test").ids)
    if leaked_count:
        logger.warning(
            f"the {'parent' if plan.parent else 'backbone'} was trained or validated on "
            f"{format_count(leaked_count, 'test drawing')} of this store, which evaluate will exclude"
        )
    return leaked_count
