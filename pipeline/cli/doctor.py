"""The command that checks an installation."""

from typing import Any

import typer

from pipeline.cli import output
from pipeline.cli.options import JsonFlag, with_options
from pipeline.diagnosis.options import DoctorOptions

app = typer.Typer()


@app.command()
@with_options(DoctorOptions)
def doctor(options: DoctorOptions, json: JsonFlag = False) -> None:
    """Report versions, devices, weights and nodes."""
    from pipeline.diagnosis.doctor import run_diagnosis

    report = run_diagnosis(options)
    if json:
        output.print_json(report)
    else:
        _print_report(report, has_store=bool(options.store))
    if not report["healthy"]:
        raise typer.Exit(1)


def _print_report(report: dict[str, Any], has_store: bool) -> None:
    for topic in ("versions", "weights"):
        output.print_line(f"{topic}:" + "".join(f"\n  {name}: {value}" for name, value in report[topic].items()))
    output.print_line(f"devices: {', '.join(report['devices'])}\nnodes:")
    healthy_status = "same code, can write to the store" if has_store else "same code"
    for node in report["nodes"]:
        resources = "{CPU:g} cores, {GPU:g} GPUs".format(**node["resources"])
        output.print_line(f"  {node['node']}: {resources}; {'; '.join(node['faults']) or healthy_status}")
    if report["benchmarks"]:
        output.print_line("AlexNet, from strokes to shard bytes:")
    for benchmark in report["benchmarks"]:
        figures = [_format_measurement(benchmark)] if "error" in benchmark else []
        output.print_line(f"  {benchmark['device']}: {'; '.join([*figures, *benchmark['faults']])}")


def _format_measurement(benchmark: dict[str, Any]) -> str:
    rate = benchmark["rows_per_second"]
    return (
        f"relative error {benchmark['error']:.1e} in {benchmark['precision']}; "
        f"{rate:,.0f} rows/s, {rate / benchmark['forward_rows_per_second']:.0%} of the forward pass alone"
    )
