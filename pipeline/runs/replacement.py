"""Writing a run into a directory that may already hold one, without ever losing a finished run.

A replacement is written in a subdirectory, while the existing run is unchanged. Once the replacement has finished,
`Run.open_finished` returns it, so its files can be copied over the existing ones in any number of attempts.
"""

import logging
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Self

import polars as pl

from pipeline.errors import CorruptionError, RunError
from pipeline.features.weights import BACKBONE_FILE
from pipeline.io.locations import Directory
from pipeline.runs.lease import RunLease, acquire_run_lease
from pipeline.runs.lineage import merge_lineages
from pipeline.runs.record import RunRecord
from pipeline.runs.run import (
    CHECKPOINT_FILE,
    EVENTS_FILE,
    INITIAL_WEIGHTS_FILE,
    LINEAGE_FILE,
    MEMBERS_DIRECTORY,
    MODEL_FILE,
    PROGRESS_FILE,
    RECORD_FILE,
    REPLACEMENT_DIRECTORY,
    Run,
)

logger = logging.getLogger(__name__)

_FIXED_FILES = {MODEL_FILE, LINEAGE_FILE, CHECKPOINT_FILE, INITIAL_WEIGHTS_FILE, PROGRESS_FILE, EVENTS_FILE}
_BACKBONE_PATTERN = re.compile(r"backbone(-\d+)?\.safetensors")
_MEMBER_FILE_PATTERN = re.compile(
    rf"({MEMBERS_DIRECTORY}/\d+/)+({RECORD_FILE}|{MODEL_FILE}|{LINEAGE_FILE}|{_BACKBONE_PATTERN.pattern})"
)
_EVALUATION_CACHE_PATTERN = re.compile(r"completion-(live-)?[0-9a-f]+\.parquet")


@dataclass(frozen=True)
class RunDestination:
    """The state of the directory that `--out` names."""

    directory: Directory
    record: RunRecord | None = None  # of the run in it, if that is readable
    corruption: str | None = None  # what is wrong with that run

    @classmethod
    def open(cls, path: str) -> Self:
        """Complete a finished replacement at `path`, if there is one, and inspect the directory."""
        directory = Directory.from_path(path)
        if Run.find_replacement(directory):
            with acquire_run_lease(directory):
                complete_replacement(directory)
        return cls.inspect(directory)

    @classmethod
    def inspect(cls, directory: Directory) -> Self:
        """Verify the run in `directory`. Raise `RunError` if the directory holds something other than a run."""
        try:
            names = {name for name in directory.list_names() if not name.startswith(".")}
        except NotADirectoryError:
            raise RunError(f"{directory} is a file, but a run is a directory") from None
        if not names:
            return cls(directory)
        try:
            run = Run.read(directory)
        except RunError as error:
            # Other programs also write a run.json, so only a second file identifies a run.
            if LINEAGE_FILE in names and names & {MODEL_FILE, CHECKPOINT_FILE, RECORD_FILE}:
                return cls(directory, None, str(error) if RECORD_FILE in names else f"it has no {RECORD_FILE}")
            raise RunError(
                f'{directory} is not a run and holds other files ("{min(names)}"). Name a new directory.'
            ) from None
        try:
            run.verify()
        except (RunError, CorruptionError) as error:
            return cls(directory, run.record, str(error))
        return cls(directory, run.record)

    def check_integrity(self, replace: bool) -> None:
        """Raise an error if the existing run is corrupt, unless `replace` is set."""
        if self.corruption and not replace:
            raise RunError(f"the run {self.directory} is corrupt: {self.corruption}. Make it again with --replace.")

    def check_differences(self, differences: Sequence[str], replace: bool) -> bool:
        """Return whether the existing run is to be replaced. Raise an error if it differs and `replace` is not set."""
        reason = "; ".join(differences)
        if reason and not replace:
            raise RunError(f"{self.directory} holds a run made with {reason}. Name another --out, or use --replace.")
        if reason or self.corruption:
            logger.info(
                f"replacing {self.directory} ({reason or self.corruption}); it stays until the new run has finished"
            )
        return bool(reason or self.corruption)

    @contextmanager
    def lock(self) -> Iterator[RunLease]:
        """Hold the run's lease. On success, move a finished replacement into the directory before releasing it."""
        with acquire_run_lease(self.directory) as lease:
            if _read_record(self.directory) != self.record or Run.find_replacement(self.directory):
                raise RunError(f"another command has just changed {self.directory}. Run this command again.")
            yield lease
            lease.check()
            complete_replacement(self.directory)

    def reuse_finished_run(self, requested: RunRecord, build_lineage: Callable[[], pl.DataFrame]) -> Run:
        """Return the existing run, whose fingerprint equals that of `requested`.

        Nothing is written unless the same drawings now come from another location or another store.
        """
        run = Run.read(self.directory)
        if run.record.store != requested.store or run.record.store_id not in (None, requested.store_id):
            with suppress(OSError), self.lock():  # a finished run may be read-only
                run = relink_store(run, requested, build_lineage)
        return run


def relink_store(run: Run, requested: RunRecord, build_lineage: Callable[[], pl.DataFrame]) -> Run:
    """Record that the drawings of `run` are in the store of `requested`, which may know them by other identities."""
    relinked = Run(run.directory, run.record.replace(store=requested.store, store_id=requested.store_id))
    if run.record.store_id != requested.store_id:
        relinked.write_lineage(merge_lineages([run.read_lineage(), build_lineage()]))
    relinked.write_record()
    return relinked


def _read_record(directory: Directory) -> RunRecord | None:
    try:
        return Run.read(directory).record
    except RunError:
        return None


def _list_backbone_files(record: RunRecord) -> list[str]:
    """Return the names of the backbone files that the run has once it has finished."""
    if record.trains_backbone:
        return [BACKBONE_FILE]
    return list(filter(_BACKBONE_PATTERN.fullmatch, (model_input.weights_file or "" for model_input in record.inputs)))


def list_required_files(run: Run) -> list[str]:
    """Return the names of the files that make up a finished run, its record first."""
    member_files = [
        f"{MEMBERS_DIRECTORY}/{index}/{name}"
        for index, member in enumerate(run.read_members())
        for name in list_required_files(member)
    ]
    return [RECORD_FILE, MODEL_FILE, LINEAGE_FILE, *_list_backbone_files(run.record), *member_files]


def _list_owned_files(directory: Directory) -> set[str]:
    """Return the names of the files that the run in `directory` may have written, except its record."""
    names = directory.list_names()
    record = _read_record(directory)
    return _FIXED_FILES.union(
        _list_backbone_files(record) if record else filter(_BACKBONE_PATTERN.fullmatch, names),
        filter(_EVALUATION_CACHE_PATTERN.fullmatch, names),
        filter(_MEMBER_FILE_PATTERN.fullmatch, directory.list_sizes(MEMBERS_DIRECTORY)),
    )


def check_file_conflicts(directory: Directory, record: RunRecord) -> None:
    """Raise an error if the run of `record` needs the name of a file that the existing run did not write."""
    for name in set(_list_backbone_files(record)) & set(directory.list_names()) - _list_owned_files(directory):
        raise RunError(f"{directory}/{name} is not the run's own file, and the new run needs its name. Move it away.")


def discard_replacement(directory: Directory) -> None:
    """Delete the replacement in `directory`, its record first."""
    with suppress(NotADirectoryError):
        directory.delete_files([f"{REPLACEMENT_DIRECTORY}/{RECORD_FILE}"])
        directory.delete_tree(REPLACEMENT_DIRECTORY)


def complete_replacement(directory: Directory) -> None:
    """If a replacement has finished, move its files over those of the existing run."""
    replacement = Run.find_replacement(directory)
    if replacement is None:
        return
    check_file_conflicts(directory, replacement.record)
    directory.delete_files(_list_owned_files(directory))
    directory.delete_empty_directories(MEMBERS_DIRECTORY)
    # The record is copied first, so that a later attempt recognises the new backbones as the run's own.
    for name in [*list_required_files(replacement), *filter(replacement.directory.exists, [EVENTS_FILE])]:
        directory.link_or_copy(name, replacement.directory, name)
    discard_replacement(directory)
