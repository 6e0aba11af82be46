"""The network of `context`: blocks of a recurrent layer over time, then attention to each stroke's neighbours.

The names of submodules are the keys of stored weights.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from pipeline.models.base.standardise import Standardiser

HEAD_COUNT = 4
GROUP_SIZE = 4  # consecutive strokes
WINDOW_SIZE = 512  # strokes
WINDOW_MARGIN = 256  # a window attends to its own groups, and to those of this many strokes on each side
POSITION_DIM = 16  # of the encoding of a group's position relative to a stroke


class NeighbourBlock(nn.Module):
    def __init__(self, dim: int, dropout: float) -> None:
        super().__init__()
        self.norms = nn.ModuleList(nn.LayerNorm(dim) for _ in range(2))
        self.recurrent = nn.LSTM(dim, dim // 2, bidirectional=True)
        self.own_and_other = nn.Linear(dim, 2 * dim)
        self.edge = nn.Linear(dim // 2, dim, bias=False)
        self.attend = nn.Linear(dim, HEAD_COUNT, bias=False)
        self.mix = nn.Sequential(nn.Linear(dim, dim), nn.Dropout(dropout))
        self.dropout = nn.Dropout(dropout)

    def forward(self, states: Tensor, neighbours: Tensor, edges: Tensor, mask: Tensor) -> Tensor:
        states = states + self.dropout(self.recurrent(self.norms[0](states))[0])
        receivers, senders = self.own_and_other(self.norms[1](states)).chunk(2, dim=1)
        gathered = senders.index_select(0, neighbours.ravel()).view(*neighbours.shape, -1)
        messages = self.edge(edges).add_(gathered).add_(receivers[:, None]).relu_()
        weights = (self.attend(messages).transpose(1, 2) + mask).softmax(-1)
        # Each head takes its own slice of the channels.
        heads = torch.bmm(weights, messages).view(len(states), HEAD_COUNT, HEAD_COUNT, -1).diagonal(dim1=1, dim2=2)
        return states + self.mix(heads.flatten(1))


class GroupAttention(nn.Module):
    """Attention to groups of strokes at any distance, by their content and relative position."""

    def __init__(self, dim: int, dropout: float) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(dim)
        self.query = nn.Linear(dim, dim)
        self.key_and_value = nn.Linear(dim, 2 * dim)
        self.place = nn.Sequential(nn.Linear(4, POSITION_DIM), nn.ReLU())  # the position encoding
        self.prefer = nn.Linear(POSITION_DIM, HEAD_COUNT)  # the position bias
        self.mix = nn.Sequential(nn.Linear(dim + HEAD_COUNT * POSITION_DIM, dim), nn.Dropout(dropout))

    def forward(self, states: Tensor, centres: Tensor) -> Tensor:
        normalised = self.norm(states)
        queries = self.query(normalised).unflatten(1, (HEAD_COUNT, -1))
        keys, values = self.key_and_value(_pool_groups(normalised)).unflatten(1, (2, HEAD_COUNT, -1)).unbind(1)
        group_centres = _pool_groups(centres)
        outputs = []
        for start in range(0, len(states), WINDOW_SIZE):
            window = slice(start, start + WINDOW_SIZE)
            groups = slice(max(start - WINDOW_MARGIN, 0) // GROUP_SIZE, (window.stop + WINDOW_MARGIN) // GROUP_SIZE)
            offsets = group_centres[groups] - centres[window, None]
            distances = offsets.abs().log1p()
            positions = self.place(torch.cat([offsets.sign() * distances, distances], 2))
            scores = torch.einsum("shc,ghc->shg", queries[window], keys[groups]) / queries.shape[2] ** 0.5
            weights = (scores + self.prefer(positions).transpose(1, 2)).softmax(-1)
            attended = torch.einsum("shg,ghc->shc", weights, values[groups])
            outputs.append(torch.cat([attended.flatten(1), (weights @ positions).flatten(1)], 1))
        return states + self.mix(torch.cat(outputs))


def _pool_groups(rows: Tensor) -> Tensor:
    return functional.avg_pool1d(rows.T, min(GROUP_SIZE, len(rows)), ceil_mode=True).T


class ContextNetwork(nn.Module):
    def __init__(
        self,
        *,
        node_dim: int,
        outline_dim: int,
        edge_dim: int,
        output_dim: int,
        hidden: int,
        layers: int,
        dropout: float,
        wide: bool,
    ) -> None:
        super().__init__()
        self.standardise_nodes = Standardiser(node_dim)
        self.standardise_edges = Standardiser(edge_dim)
        self.encode = nn.Sequential(
            nn.Linear(node_dim + outline_dim, 2 * hidden), nn.GELU(), nn.Dropout(dropout), nn.Linear(2 * hidden, hidden)
        )
        self.encode_edges = nn.Sequential(nn.Linear(edge_dim, hidden // 2), nn.ReLU())
        self.blocks = nn.ModuleList(NeighbourBlock(hidden, dropout) for _ in range(layers))
        self.wide = GroupAttention(hidden, dropout) if wide else None
        self.classify = nn.Sequential(nn.LayerNorm(hidden), nn.Linear(hidden, output_dim))

    def forward(self, nodes: Tensor, outlines: Tensor, neighbours: Tensor, edges: Tensor, centres: Tensor) -> Tensor:
        """Return logits [stroke, output]. A negative index in `neighbours` is padding."""
        states = self.encode(torch.cat([self.standardise_nodes(nodes), outlines.flatten(1)], 1))
        edge_states = self.encode_edges(self.standardise_edges(edges))
        mask = torch.where(neighbours < 0, -1e4, 0.0)[:, None]
        indices = neighbours.clamp(min=0)
        for block in self.blocks:
            if self.wide and block is self.blocks[-1]:
                states = self.wide(states, centres)
            states = block(states, indices, edge_states, mask)
        return self.classify(states)
