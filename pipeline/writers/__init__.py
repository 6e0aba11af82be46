"""Output formats. The readers in `pipeline.sources` read back what these functions write."""

from pipeline.writers.colours import INK_COLOUR, create_palette
from pipeline.writers.filenames import FileNameAllocator
from pipeline.writers.markup import format_inkml, format_svg
from pipeline.writers.ndjson import format_ndjson
from pipeline.writers.tables import TableFormat, write_csv, write_json, write_table

__all__ = [
    "INK_COLOUR",
    "FileNameAllocator",
    "TableFormat",
    "create_palette",
    "format_inkml",
    "format_ndjson",
    "format_svg",
    "write_csv",
    "write_json",
    "write_table",
]
