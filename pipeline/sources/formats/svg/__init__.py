"""SVG: one drawing per file. A stroke is the pen's path from pen-down to pen-up, in document order."""

from collections.abc import Iterator
from functools import partial
from typing import IO

from pipeline.sources.records import ReadContext, Record, SourceFormat, read_limited


class SvgFormat(SourceFormat):
    extensions = (".svg",)

    def read_records(self, stream: IO[bytes], context: ReadContext) -> Iterator[Record]:
        # svgelements and the CSS libraries are slow to import, and listing sources loads every format.
        from pipeline.sources.formats.svg.parsing import parse_drawing

        yield "", partial(parse_drawing, read_limited(stream), context)


FORMAT = SvgFormat()
