"""Phan and Nakagawa's classifier: a bidirectional network over a page's strokes, or over its pairs."""

from torch import Tensor, nn

from pipeline.models.base.standardise import Standardiser


class SequenceClassifier(nn.Module):
    def __init__(
        self, cell: str, input_dim: int, *, class_count: int, hidden: int, layers: int, dropout: float
    ) -> None:
        super().__init__()
        self.standardise = Standardiser(input_dim)
        self.recurrent = {"blstm": nn.LSTM, "brnn": nn.RNN}[cell](
            input_dim, hidden, layers, dropout=dropout if layers > 1 else 0, bidirectional=True
        )
        self.classify = nn.Sequential(nn.Dropout(dropout), nn.Linear(2 * hidden, class_count))

    def forward(self, features: Tensor) -> Tensor:
        """Map [step, feature] to logits [step, class]."""
        return self.classify(self.recurrent(self.standardise(features))[0])
