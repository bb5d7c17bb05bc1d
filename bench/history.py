"""How the twin's layers reach earlier frames. Rows are [..., frame, value], oldest first."""

import torch
from torch import Tensor
from torch.nn.functional import pad

HISTORY = 64
# Attention over more frames than two blocks is done a block at a time, so its cost stays linear.
BLOCK = 32


def sizes(rows: Tensor) -> list[int]:
    """As plain numbers, which leave no shape arithmetic in an exported graph."""
    return [int(size) for size in rows.shape]


def length(rows: Tensor) -> int:
    return sizes(rows)[-2]


def newest(rows: Tensor, count: int) -> Tensor:
    return rows if length(rows) <= count else rows[..., length(rows) - count :, :]


class History:
    """Puts cached rows before new ones, in the order that they are asked for.

    With nothing cached, it is as if the first frame had always been there.
    """

    def __init__(self, cached: tuple[Tensor, ...] = ()) -> None:
        self.cached = cached
        self.before: list[Tensor] = []
        self.after: list[Tensor] = []

    def judged(self, rows: Tensor) -> Tensor:
        """The rows of the frames that get a result."""
        return rows

    def recall(self, otherwise: Tensor) -> Tensor:
        self.before.append(self.cached[len(self.before)] if self.cached else otherwise)
        return self.before[-1]

    def extend(self, rows: Tensor, lags: int, first: Tensor | None = None) -> Tensor:
        """The rows after `lags` earlier ones. With nothing cached, those all equal `first`."""
        first = rows[..., :1, :] if first is None else first
        extended = torch.cat([self.recall(first.expand(*sizes(rows)[:-2], lags, -1)), rows], -2)
        self.after.append(newest(extended, lags))
        return extended

    def count(self, rows: Tensor) -> Tensor:
        """How many frames there have been, up to and with each row."""
        ordinals = torch.arange(1, length(rows) + 1, device=rows.device, dtype=rows.dtype)
        counts = self.recall(rows.new_zeros(1, 1)) + ordinals[:, None]
        self.after.append(newest(counts, 1))
        return counts

    def mean(self, rows: Tensor, frames: int, counts: Tensor) -> Tensor:
        """The mean of the last `frames` rows, or of as many as there have been."""
        extended = self.extend(rows, frames - 1, rows.new_zeros(1, sizes(rows)[-1]))
        if length(rows) == 1:
            return extended.sum(-2, keepdim=True) / counts.clamp(max=frames)
        return band(rows.new_ones(frames), length(rows), 0) @ extended / counts.clamp(max=frames)


class Window(History):
    """No cache: the rows are a whole history, and only the newest gets a result."""

    def judged(self, rows: Tensor) -> Tensor:
        return newest(rows, 1)

    def extend(self, rows: Tensor, lags: int, first: Tensor | None = None) -> Tensor:
        return rows

    def count(self, rows: Tensor) -> Tensor:
        return rows.new_full((1, 1), length(rows))

    def mean(self, rows: Tensor, frames: int, counts: Tensor) -> Tensor:
        return rows.mean(-2, keepdim=True)


def taps(rows: Tensor, dilation: int) -> Tensor:
    """[u_2d, u_d, u] for each row that has both earlier ones."""
    frames = length(rows) - 2 * dilation
    if frames == 1:
        tapped = rows if dilation == 1 else rows[..., ::dilation, :]
        return tapped.reshape(*sizes(rows)[:-2], 1, -1)
    return torch.cat([rows[..., at : at + frames, :] for at in (0, dilation, 2 * dilation)], -1)


def band(by_lag: Tensor, frames: int, outside: float) -> Tensor:
    """Lays [..., lag] out as [..., frame, extended frame], with `outside` beyond the lags."""
    row = by_lag.flip(-1).unsqueeze(-2)
    if frames == 1:
        return row
    # Rows that are read back one value shorter each start a place further right.
    rows = pad(row, (0, frames), value=outside).expand(*sizes(by_lag)[:-1], frames, -1)
    return rows.reshape(*sizes(by_lag)[:-1], -1)[..., :-frames].reshape(
        *sizes(by_lag)[:-1], frames, -1
    )


def in_blocks(rows: Tensor, frames: int) -> Tensor:
    """The rows that each block of the newest `frames` reaches, with the blocks as a first axis."""
    if frames <= 2 * BLOCK or frames % BLOCK:
        return rows
    reach = length(rows) - frames + BLOCK
    return torch.stack([rows[..., at : at + reach, :] for at in range(0, frames, BLOCK)])


def from_blocks(rows: Tensor, frames: int) -> Tensor:
    return rows if length(rows) == frames else torch.cat(rows.unbind(), -2)
