"""The `brnn` model, which is `blstm` with another cell."""

from pipeline.models.blstm import BlstmOptions


class BrnnOptions(BlstmOptions):
    """Tell two classes of stroke apart with plain bidirectional RNNs over strokes and pairs of strokes."""


OPTIONS = BrnnOptions
