"""A run's directory and its record. It holds all that `predict` needs, and can be copied anywhere."""

import io
import json
import os
import zipfile
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import polars as pl
from pydantic import ValidationError

from pipeline.errors import CorruptionError, RunError, StoreError, VersionError, WeightsError
from pipeline.features import weights
from pipeline.io.locations import Directory, get_filesystem
from pipeline.io.tensors import Tensors, hash_tensors, read_verified_tensors, write_tensors
from pipeline.models.base.record import ModelInput
from pipeline.options import format_validation_error
from pipeline.runs import migrations
from pipeline.runs.lineage import decode_lineage, encode_lineage
from pipeline.runs.record import FORMAT_VERSION, RunRecord, compute_digest
from pipeline.store.format.records import FeatureDefinition, check_format_version

if TYPE_CHECKING:
    from pipeline.models.base.model import Model

RECORD_FILE = "run.json"
MODEL_FILE = "model.safetensors"
LINEAGE_FILE = "trained_on.parquet"
CHECKPOINT_FILE = "checkpoint.pt"
INITIAL_WEIGHTS_FILE = "start.safetensors"  # of a backbone that is being fine-tuned
EVENTS_FILE = "tensorboard/events.out.tfevents.0"
PROGRESS_FILE = ".progress"  # the number of completed epochs, with a fraction
MEMBERS_DIRECTORY = "parts"  # holds an ensemble's members, numbered from 0
REPLACEMENT_DIRECTORY = ".replacement"  # where --replace trains


@dataclass(frozen=True)
class Run:
    """A trained or partly trained model in a directory. It is accepted wherever the path of a run is."""

    directory: Directory
    record: RunRecord

    @classmethod
    def read(cls, directory: Directory) -> Self:
        """Return the run whose record is in `directory`, finished or not."""
        try:
            fields = json.loads(directory.read_bytes(RECORD_FILE))
            check_format_version(fields, f"the run {directory}", FORMAT_VERSION)
            return cls(directory, RunRecord.model_validate(migrations.upgrade_record(fields)))
        except (FileNotFoundError, NotADirectoryError):
            problem = f"is not a run: it has no {RECORD_FILE}" if directory.exists() else "does not exist"
            raise RunError(f"{directory} {problem}. Make a run with: pipeline train") from None
        except ValueError as error:
            cause = format_validation_error(error) if isinstance(error, ValidationError) else error
            raise RunError(f"{directory}/{RECORD_FILE} is corrupt: {cause}") from None

    @classmethod
    def find_replacement(cls, directory: Directory) -> Self | None:
        """Return the finished replacement that has yet to be moved into `directory`, if there is one."""
        try:
            run = cls.read(directory / REPLACEMENT_DIRECTORY)
        except RunError:
            return None
        return run if run.record.is_finished else None

    @classmethod
    def open_finished(cls, path: str | os.PathLike[str]) -> Self:
        """Return the run at `path`, or raise `RunError` if it has not finished."""
        directory = Directory.from_path(path)
        run = cls.find_replacement(directory) or cls.read(directory)
        if not run.record.is_finished:
            raise RunError(f"{run.directory} has not finished training. Run its `pipeline train` command again.")
        return run

    @property
    def name(self) -> str:
        return self.directory.url.removesuffix(f"/{REPLACEMENT_DIRECTORY}").rpartition("/")[2]

    def __fspath__(self) -> str:
        return self.directory.url

    def __repr__(self) -> str:
        record = self.record
        state = "finished" if record.is_finished else "unfinished"
        if record.val_accuracy is not None:
            state = f"{record.val_accuracy:.2%} on validation"
        return f"<Run {self.directory}: {record.options.model}, {len(record.classes)} classes, {state}>"

    def to_dict(self) -> dict[str, Any]:
        """Return what `train --json` or `combine --json` prints."""
        record = self.record
        if record.parts:
            return {"run": str(self.directory)} | record.details
        return {
            "run": str(self.directory),
            "model": record.options.model,
            "epochs": len(record.history),
            "best_epoch": record.best_epoch,
            "val_accuracy": record.val_accuracy,
            "seconds": round(sum(epoch.seconds for epoch in record.history), 1),
            "test_drawings_seen_by_backbone": record.test_drawings_seen_by_backbone,
        }

    def compute_fingerprint(self) -> str:
        """Return a hash of everything that determines the predictions of the finished run, wherever it is."""
        fitted = {"model", "backbone", "temperature", "class_counts", "novelty", "details"}
        members = [member.compute_fingerprint() for member in self.read_members()]
        return compute_digest([self.record.compute_fingerprint(), self.record.model_dump(include=fitted), members])

    def locate_store(self) -> Directory:
        """Return the directory of the store that the run was trained on, or raise `StoreError` if it is gone."""
        store = Directory.from_path(self.record.store)
        if not store.exists():
            raise StoreError(f"{self.directory} was trained on {store}, which is not there. Name a store with --store.")
        return store

    def read_members(self) -> "list[Run]":
        """Return the members of a finished ensemble. Other runs have none."""
        expected = self.record.parts
        members = [Run.read(self.directory / f"{MEMBERS_DIRECTORY}/{index}") for index in range(len(expected))]
        if [member.record.model for member in members] != expected:
            raise RunError(f"{self.directory}/{MEMBERS_DIRECTORY} holds other runs than those that were combined")
        return members

    def read_input_weights(self, model_input: ModelInput) -> Tensors:
        """Return the weights of the network that computes `model_input`."""
        if self.record.backbone:
            return read_verified_tensors(self.directory, weights.BACKBONE_FILE, self.record.backbone)
        return weights.load_stored_weights(self.directory, model_input.weights_file, model_input.definition)

    def read_lineage(self) -> pl.DataFrame:
        """Return the drawings that the run was trained and validated on, as `pipeline.runs.lineage` describes."""
        try:
            return decode_lineage(self.directory.read_bytes(LINEAGE_FILE))
        except (FileNotFoundError, pl.exceptions.PolarsError):
            raise RunError(f"{self.directory}/{LINEAGE_FILE} is missing or corrupt") from None

    def load_model(self, device: str = "auto", *, trust_code: bool = False) -> "Model":
        """Build the run's model, with its trained weights if it has finished.

        Args:
            device: auto, cpu or cuda.
            trust_code: Whether the model may execute the code in a `torch` feature set.
        """
        from pipeline.models.base.model import create_model

        record = self.record
        if record.version != record.options.version:
            raise VersionError(
                f"{self.directory} was trained with version {record.version} of {record.options.model} and its inputs, "
                f"and this release has version {record.options.version}. Train it again, or use the release that "
                "trained it."
            )
        members = [member.load_model(device, trust_code=trust_code) for member in self.read_members()]
        state = read_verified_tensors(self.directory, MODEL_FILE, record.model) if record.model else None
        return create_model(record, self.read_input_weights, device, members, trust_code=trust_code, state=state)

    def verify(self) -> None:
        """Raise an error unless every file that the run needs at its current stage is valid."""
        record = self.record
        if not (record.is_finished or record.history or self.directory.exists(LINEAGE_FILE)):
            return  # it was interrupted before its initial files were written
        self.read_lineage()
        for model_input in record.inputs:
            if model_input.weights_file or record.backbone:
                self.read_input_weights(model_input)
        if record.is_finished:
            read_verified_tensors(self.directory, MODEL_FILE, record.model)
            for member in self.read_members():
                member.verify()
        elif self.directory.exists(CHECKPOINT_FILE) and not _is_valid_zip(self.directory.read_bytes(CHECKPOINT_FILE)):
            raise CorruptionError(f"{self.directory}/{CHECKPOINT_FILE} does not match its checksums")

    def write_record(self) -> None:
        self.directory.write_bytes(RECORD_FILE, self.record.model_dump_json(indent=1, exclude_none=True).encode())

    def write_lineage(self, lineage: pl.DataFrame) -> None:
        self.directory.write_bytes(LINEAGE_FILE, encode_lineage(lineage))

    def write_model(self, state: Tensors) -> None:
        """Write the model's weights and then the record with their hash, which finishes the run."""
        write_tensors(self.directory, MODEL_FILE, state)
        Run(self.directory, self.record.replace(model=hash_tensors(state))).write_record()


def _is_valid_zip(data: bytes) -> bool:
    try:
        return zipfile.ZipFile(io.BytesIO(data)).testzip() is None
    except (zipfile.BadZipFile, ValueError, EOFError, RuntimeError):
        return False


def resolve_weights(origin: str) -> tuple[str, FeatureDefinition | None]:
    """Return the file or name that the `--weights` value `origin` stands for and, for a run, its feature definition."""
    filesystem, path = get_filesystem(origin)
    if origin in weights.NAMED_WEIGHTS or origin.startswith("http") or not filesystem.isdir(path):
        return origin, None
    run = Run.open_finished(origin)
    network = next((model_input for model_input in run.record.inputs if model_input.definition.rendering), None)
    if network is None:
        raise WeightsError(f"{run.directory} is a {run.record.options.model} run, which holds no image network")
    has_file = run.record.backbone or network.weights_file
    return run.directory.locate(weights.BACKBONE_FILE).url if has_file else weights.RANDOM, network.definition
