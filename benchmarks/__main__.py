"""python -m benchmarks --data DIR --weights FILE [GROUP...]"""

import argparse
import multiprocessing
import tempfile
from pathlib import Path

from benchmarks.groups import GROUPS, run_group
from benchmarks.timing import HEADER

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Times every feature beside a peer or a baseline.")
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"of {', '.join(GROUPS)}; by default all")
    parser.add_argument("--data", type=Path, required=True, help="the directory that docs/benchmarks.md describes")
    parser.add_argument("--weights", default="imagenet", help="AlexNet's; seeded ones are far less sparse")
    parser.add_argument("--keep", type=Path, help="a directory that caches inputs, stores and runs")
    arguments = parser.parse_args()
    print(HEADER, flush=True)
    with tempfile.TemporaryDirectory() as temporary:
        (scratch := (arguments.keep or Path(temporary)).absolute()).mkdir(exist_ok=True)
        for group in arguments.groups or GROUPS:
            # A process for each, so that one group's memory is not counted for the next.
            group_arguments = group, arguments.data.absolute(), arguments.weights, scratch
            (process := multiprocessing.get_context("spawn").Process(target=run_group, args=group_arguments)).start()
            process.join()
            if process.exitcode:
                raise SystemExit(f"{group} failed")
