"""The command that looks for doubtful and missing labels."""

import typer

from pipeline.auditing.options import AuditOptions
from pipeline.cli import output
from pipeline.cli.options import JsonFlag, with_options

app = typer.Typer()


@app.command()
@with_options(AuditOptions, "store")
def audit(options: AuditOptions, json: JsonFlag = False) -> None:
    """Find likely label errors, near-duplicates across splits, and drawings to label next."""
    from pipeline.auditing.audit import audit_store

    result = audit_store(options)
    if json:
        output.print_json(result.to_dict())
