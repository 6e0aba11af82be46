"""A run's learning curves, as TensorBoard reads them."""

import tempfile
from pathlib import Path

from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event
from tensorboardX.summary import scalar

from pipeline.io.locations import Directory
from pipeline.runs.record import EpochRecord
from pipeline.runs.run import EVENTS_FILE


def write_events(directory: Directory, history: list[EpochRecord]) -> None:
    """Write the events of all epochs in `history`, since a file on an object store cannot be appended to."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        writer = EventsWriter(f"{temporary_directory}/events")
        for epoch in history:
            for name, value in epoch.model_dump(exclude={"epoch"}, exclude_none=True).items():
                writer.write_event(Event(step=epoch.epoch, summary=scalar(name, value)))
        writer.close()
        directory.write_bytes(EVENTS_FILE, next(Path(temporary_directory).iterdir()).read_bytes())
