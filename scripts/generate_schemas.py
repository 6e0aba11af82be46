"""Write schemas/: the published types of tables, manifests, runs and jobs."""

import json
import sys
from pathlib import Path
from typing import Any

import polars as pl

from pipeline.jobs import steps
from pipeline.runs.record import RunRecord
from pipeline.store.format import tables
from pipeline.store.format.records import Manifest, ShardCommit


def generate_schemas() -> dict[str, str]:
    documents: dict[str, Any] = {
        "job.schema.json": steps.build_job_schema(),
        "manifest.schema.json": Manifest.model_json_schema(),
        "shard-commit.schema.json": ShardCommit.model_json_schema(),
        "run.schema.json": RunRecord.model_json_schema(),
    }
    for table, schema in tables.SCHEMAS.items():
        arrow = pl.DataFrame(schema=schema).to_arrow(compat_level=pl.CompatLevel.oldest()).schema
        documents[f"{table}.arrow.json"] = [{"name": field.name, "type": str(field.type)} for field in arrow]
    return {name: json.dumps(document, indent=1) + "\n" for name, document in documents.items()}


if __name__ == "__main__":
    for name, text in generate_schemas().items():
        Path(sys.argv[1], name).write_text(text, "utf-8")
