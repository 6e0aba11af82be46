"""What `info` shows for a run."""

import os
from typing import Any

from pipeline.io.locations import Directory
from pipeline.runs.run import RECORD_FILE, Run

MAX_LISTED_CLASSES = 20


def is_run_directory(path: str | os.PathLike[str]) -> bool:
    return Directory.from_path(path).exists(RECORD_FILE)


def describe_run(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Return the options, inputs and result of the run at `path`, finished or not, as JSON values."""
    directory = Directory.from_path(path)
    run = Run.find_replacement(directory) or Run.read(directory)
    record = run.record
    has_lineage = record.is_finished or record.history
    roles = run.read_lineage().unique(["ink", "stable_id", "id", "by"])["by"].to_list() if has_lineage else []
    return {
        "run": str(directory),
        "model": record.options.model,
        "finished": record.is_finished,
        "fingerprint": record.compute_fingerprint(),
        "store": record.store,
        "store_id": record.store_id,
        "features": [model_input.name for model_input in record.inputs],
        "parent": record.parent,
        "members": [member["run"] for member in record.details["parts"]] if record.parts else [],
        "classes": record.classes,
        "training_drawings": roles.count("model"),
        "validation_drawings": roles.count("validation"),
        "backbone_drawings": roles.count("backbone"),
        "epochs": len(record.history),
        "best_epoch": record.best_epoch,
        "val_accuracy": record.val_accuracy,
        "options": record.options.model_dump(mode="json", exclude={"model"}, exclude_none=True),
    }


def format_run_description(description: dict[str, Any]) -> str:
    """Return the result of `describe_run` as one line for each value that is set."""
    classes = description["classes"]
    ellipsis = ["..."] if len(classes) > MAX_LISTED_CLASSES else []
    values = description | {
        "finished": "yes" if description["finished"] else "no",
        "features": ", ".join(description["features"]),
        "members": ", ".join(description["members"]),
        "classes": f"{len(classes):,}: {', '.join(classes[:MAX_LISTED_CLASSES] + ellipsis)}",
        "val_accuracy": None if description["val_accuracy"] is None else f"{description['val_accuracy']:.2%}",
        "options": " ".join(f"{name}={value}" for name, value in description["options"].items()),
    }
    return "\n".join(f"{name.replace('_', ' '):21}{value}" for name, value in values.items() if value)


def format_val_accuracy(accuracy: float | None) -> str:
    """Return the end of a summary line, which is empty if there were no validation drawings."""
    return "" if accuracy is None else f", with {accuracy:.2%} on validation"
