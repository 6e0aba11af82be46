"""Reading a source as the tasks of ingest do, for the tests of the readers."""

from collections import Counter
from dataclasses import dataclass, field

from pipeline.drawing import Reject
from pipeline.io.locations import Directory
from pipeline.sources import reading
from pipeline.sources.discovery import listing, partitioning
from pipeline.sources.options import ReadOptions


@dataclass
class ReadResult:
    drawings: list = field(default_factory=list)
    batches: list = field(default_factory=list)
    rejects: list = field(default_factory=list)
    notes: list = field(default_factory=list)
    counts: Counter = field(default_factory=Counter)
    skipped: list = field(default_factory=list)
    partition_count: int = 0

    def add_event(self, event):
        if isinstance(event, reading.SourceBatch):
            self.batches.append(event)
            self.drawings += event.batch.iter_drawings()
        elif isinstance(event, Reject):
            self.rejects.append(event)
        elif isinstance(event, reading.SkippedFile):
            self.skipped.append(event.source)
        elif event.count:
            self.counts[event.text] += event.count
        elif event.text not in self.notes:
            self.notes.append(event.text)


def read_source(source, scratch=None, guard=None, **options):
    """With `scratch`, a directory for decompressed copies, each file is first divided into partitions."""
    result = ReadResult()
    options = ReadOptions(**options)
    for file in listing.list_sources([str(source)]).files:
        partitions = [partitioning.Partition(file, file.size)]
        if scratch:
            partitions = partitioning.partition_file(file, options, Directory.from_path(scratch))
        result.partition_count += len(partitions)
        for partition in partitions:
            for event in reading.read_partition(partition, options, guard):
                result.add_event(event)
    return result


def describe_drawings(drawings):
    return [
        (drawing.id, drawing.label, drawing.split, drawing.ink.compute_digest(), drawing.columns)
        for drawing in drawings
    ]


def list_strokes(drawing):
    return [stroke.tolist() for stroke in drawing.ink.split_strokes()]


def list_channels(drawing):
    """Return each channel's values, with None for NaN."""
    return {
        name: [value if value == value else None for value in values.tolist()]
        for name, values in drawing.ink.channels.items()
    }


def write_file(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path
