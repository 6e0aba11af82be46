"""The `lstm` model, which is `gru` with another cell."""

from pipeline.models.gru import GruOptions


class LstmOptions(GruOptions):
    """Recognise sketches with an LSTM that reads each stroke's cached features."""


OPTIONS = LstmOptions
