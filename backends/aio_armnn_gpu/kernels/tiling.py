"""How a matrix product is divided among threads."""

import math
from typing import NamedTuple

from aio_armnn import dims
from aio_armnn.dims import Dim, Open
from aio_armnn.layers.base import symbols
from aio_armnn_gpu.kernels.source import GROUP
from aio_armnn_gpu.kernels.windows import WIDTH

_BUSY = 1 << 17  # threads that keep a large GPU busy
_MOST_SLICES = 32
_FEWEST_STEPS = 8  # of a slice, to pay for adding the slices up


class Tiling(NamedTuple):
    """A thread holds `rows` by `vectors` vectors of sums. `slices` threads share the depth of such a tile.

    A group has `across` threads side by side, and as many bands of those as it has room for.
    """

    rows: int
    vectors: int
    across: int
    slices: int

    @property
    def bands(self) -> int:
        return GROUP // (self.across * self.slices)

    @property
    def height(self) -> int:
        return self.bands * self.rows

    @property
    def width(self) -> int:
        return self.across * self.vectors * WIDTH


def _power_of_two(count: int) -> int:
    """The least that is `count` or more."""
    return 1 << max(count - 1, 0).bit_length()


def choose(rows: int, columns: int, taps: int, steps: int) -> Tiling:
    """Large tiles read the least memory, so they are taken wherever they leave threads enough."""
    vectors = dims.evaluate(dims.ceil_div(columns, WIDTH), {})
    tiles = max(vectors * -(-rows // 4), 1)
    if tiles >= 2 * _BUSY and vectors % 16 == 0:
        return Tiling(8, 2, 8, 1)
    slices = math.gcd(_power_of_two(min(_BUSY // tiles, taps * steps // _FEWEST_STEPS)), steps, _MOST_SLICES)
    return Tiling(4, 1, min(_power_of_two(vectors), 8, GROUP // slices), slices)


def variants(rows: Dim, columns: Dim, taps: int, steps: Dim) -> list[tuple[Tiling, Dim]]:
    """Tilings, each with a factor for its number of groups: for any sizes, one has 1 and the others 0.

    `steps` is the length of the loop that slices would share in equal parts, once for each tap.
    """

    def guessed(size: int) -> Tiling:
        def guess(dim: Dim, each: int) -> int:
            return max(dims.evaluate(dim, dict.fromkeys(symbols(dim), each)), 1)

        return choose(guess(rows, size), guess(columns, 64), taps, 1 if isinstance(steps, Open) else steps)

    few, many = guessed(1), guessed(32)
    if few == many or not isinstance(rows, Open):
        return [(few, 1)]
    # Between the two guesses, the tiling for many rows takes over at a quarter of its size.
    threshold = dims.evaluate(rows, dict.fromkeys(symbols(rows), 8))
    is_few = dims.minimum(dims.maximum(threshold - rows, 0), 1)
    return [(few, is_few), (many, 1 - is_few)]
