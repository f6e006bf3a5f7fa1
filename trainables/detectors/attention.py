"""Multi-head cross-attention, between token lists and within windows of a map."""

import torch.nn.functional as F
from torch import Tensor, nn


class CrossAttention(nn.Module):
    """Queries (B, N, C) attend to a memory (B, M, memory_channels)."""

    def __init__(self, channels: int, memory_channels: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query = nn.Linear(channels, channels)
        self.key = nn.Linear(memory_channels, channels, bias=False)  # softmax would cancel a bias
        self.value = nn.Linear(memory_channels, channels)
        self.out = nn.Linear(channels, channels)

    def forward(self, queries: Tensor, memory: Tensor) -> Tensor:
        return self.out(self.attend(self.query(queries), self.key(memory), self.value(memory)))

    def attend(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        return _attend_by_heads(query, key, value, self.heads, visible=None)


class WindowCrossAttention(CrossAttention):
    """Each position of a map (B, H, W, C) attends to the memory's positions in the same window.

    The grid of windows starts `shift` positions above and left of the map. The map is padded to fill the grid and the
    padding is masked, so any window fits any map, and nothing wraps around.
    """

    def __init__(self, channels: int, memory_channels: int, heads: int, window: int, shift: int) -> None:
        super().__init__(channels, memory_channels, heads)
        self.window = window
        self.shift = shift

    def attend(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        batch, height, width, channels = query.shape
        window, shift = self.window, self.shift
        below, right = -(height + shift) % window, -(width + shift) % window
        rows, columns = (shift + height + below) // window, (shift + width + right) // window

        def partition(x: Tensor) -> Tensor:
            x = (
                F.pad(x, (0, 0, shift, right, shift, below))
                .unflatten(1, (rows, window))
                .unflatten(3, (columns, window))
            )
            return x.transpose(2, 3).reshape(batch * rows * columns, window * window, -1)

        padded = shift or below or right
        visible = partition(query.new_ones(batch, height, width, 1))[..., 0] > 0 if padded else None
        attended = _attend_by_heads(partition(query), partition(key), partition(value), self.heads, visible)
        attended = attended.reshape(batch, rows, columns, window, window, channels).transpose(2, 3)
        attended = attended.reshape(batch, rows * window, columns * window, channels)
        return attended[:, shift : shift + height, shift : shift + width]


def _attend_by_heads(query: Tensor, key: Tensor, value: Tensor, heads: int, visible: Tensor | None) -> Tensor:
    """Tokens are (B, N, C), and `visible` (B, N) says which keys count."""
    query, key, value = (x.unflatten(2, (heads, -1)).transpose(1, 2) for x in (query, key, value))
    mask = None if visible is None else visible[:, None, None, :]
    return F.scaled_dot_product_attention(query, key, value, attn_mask=mask).transpose(1, 2).flatten(2)
