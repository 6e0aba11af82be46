import gzip
import subprocess
import sys

import pytest

CAPPED = """
import resource, sys
from pipeline.sources import reading
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
for outcome in reading.read_sources([sys.argv[1]]):
    print(outcome)
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""

LAUGHS = "".join(f'<!ENTITY e{n} "{f"&e{n - 1};" * 10}">' for n in range(1, 11))
USES = "".join(f'<g id="g{n}">' + f'<use href="#g{n - 1}"/>' * 10 + "</g>" for n in range(1, 11))
TOO_MUCH = {
    "points.ndjson": (lambda: f'{{"drawing": [[{[1] * 1_000_001}, {[1] * 1_000_001}]]}}', "limit is 1,000,000"),
    "strokes.ndjson": (lambda: f'{{"drawing": {[[[1], [1]]] * 100_001}}}', "limit is 100,000"),
    "millions.ndjson": (lambda: '{"drawing": [' + "[[1],[1]]," * 6_000_000 + "[[1],[1]]]}", "limit of 100,000 strokes"),
    "millions.csv": (lambda: 'drawing\n"[' + "[[1],[1]]," * 6_000_000 + '[[1],[1]]]"\n', "limit of 100,000 strokes"),
    "brackets.ndjson": (lambda: "[" * 1_000_000, "not valid JSON"),
    "line.ndjson.gz": (lambda: "1" * 2**27, "64 MiB"),
    "file.svg.gz": (lambda: "<svg>" + " " * 2**27, "64 MiB"),
    "deep.svg": (lambda: "<svg>" + "<g>" * 100_000 + "</g>" * 100_000 + "</svg>", "limit of 200"),
    "deep.inkml": (lambda: "<ink>" + "<traceGroup>" * 100_000 + "</traceGroup>" * 100_000 + "</ink>", "limit of 200"),
    "entities.svg": (lambda: f'<!DOCTYPE svg [<!ENTITY e0 "ha">{LAUGHS}]><svg>&e10;</svg>', "amplification"),
    "uses.svg": (lambda: f'<svg><path id="g0" d="M0 0 1 1"/>{USES}</svg>', "limit"),
}


@pytest.mark.skipif(sys.platform != "linux", reason="the peak of memory is read from /proc")
def test_input_past_a_limit_is_refused_in_little_memory_and_time(tmp_path):
    for name, (make, _) in TOO_MUCH.items():
        data = make().encode()
        (tmp_path / name).write_bytes(gzip.compress(data, 1) if name.endswith(".gz") else data)
    done = subprocess.run([sys.executable, "-c", CAPPED, tmp_path], capture_output=True, text=True, check=True)
    *lines, peak_kilobytes = done.stdout.splitlines()
    assert int(peak_kilobytes) < 2**20
    for line, name in zip(lines, sorted(TOO_MUCH), strict=True):
        assert name in line and TOO_MUCH[name][1] in line
