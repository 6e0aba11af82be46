"""The `.pen` format: one drawing a line, as a label and then its strokes. An L is `L: 0,0 0,9; 0,9 5,9`."""

from collections.abc import Iterator
from functools import partial
from typing import IO

import numpy as np

from pipeline.drawing import Drawing, Ink
from pipeline.errors import BadRecord
from pipeline.sources.records import ReadContext, Record, SourceFormat


class PenFormat(SourceFormat):
    extensions = (".pen",)

    def read_records(self, stream: IO[bytes], context: ReadContext) -> Iterator[Record]:
        for line_number, line in enumerate(stream, 1):
            if line.strip():
                yield f"line {line_number}", partial(_parse_line, line)


def _parse_line(line: bytes) -> Drawing:
    try:
        label, ink = line.decode().split(":")
        strokes = [np.array([point.split(",") for point in stroke.split()], float).T for stroke in ink.split(";")]
    except ValueError:
        raise BadRecord('the line is not "label: x,y x,y; x,y x,y"') from None
    return Drawing(Ink.from_strokes(strokes), label=label.strip())


FORMAT = PenFormat()
