"""Distinct values, found by sorting."""

from aio_armnn import dims
from aio_armnn.graph import Tensor
from aio_armnn.network.control import ControlLayers
from aio_armnn.network.core import TensorLike, as_axis
from aio_armnn.tensor import INT64, UINT8


class UniqueLayers(ControlLayers):
    def _sorting(self, keys: Tensor) -> Tensor:
        """The stable order that sorts a vector."""
        return self.top_k(keys, keys.shape[0], largest=False)[1]

    def _row_order(self, rows: Tensor) -> Tensor:
        """Sorting by each column in turn, the first one last, leaves the rows in dictionary order."""

        def by_column(order: Tensor, column: Tensor) -> list[Tensor]:
            return [self.gather(order, self._sorting(self.gather(column, order)))]

        return self.scan(by_column, [self.iota(rows.shape[0])], [self.transpose(rows, (1, 0))], reverse=True)[
            0
        ]

    def unique(
        self, x: TensorLike, *, axis: int | None = None, ordered: bool = True
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Distinct values (or slices along `axis`), sorted or else in the order in which they first occur.

        Also gives where each first occurs, which of them each given one is, and how often each occurs.
        """
        x = self._whole(self.tensor(x))
        if axis is None:
            x, axis = self.reshape(x, [dims.product(x.shape)]), 0
        axis = as_axis(axis, x.rank)
        size, others = x.shape[axis], [other for other in range(x.rank) if other != axis]
        keys = self.transpose(self.cast(x, UINT8) if x.dtype.kind == "b" else x, (axis, *others))
        rows = self.reshape(keys, (size, dims.product(keys.shape[1:])))
        order = self._row_order(rows) if others else self._sorting(keys)

        places = self.iota(size)
        previous = self.gather(order, self.sub(places, 1))
        differs = self.elementwise("not_equal", self.gather(rows, order), self.gather(rows, previous))
        is_new = self.formula(
            lambda new, place: new | place.equals(0), self.reduce("any", differs, 1), places
        )
        starts = self._true_positions(is_new)
        ends = self.slice_axis(self.concat([starts, self.sizes([size])], 0), 0, 1, starts.shape[0])
        first, counts = self.gather(order, starts), self.sub(ends, starts)
        groups = self.sub(self.cumulative("sum", self.cast(is_new, INT64)), 1)
        inverse = self.scatter_elements(places, order, groups)
        if not ordered:
            arrival = self._sorting(first)
            first, counts = self.gather(first, arrival), self.gather(counts, arrival)
            inverse = self.gather(self._sorting(arrival), inverse)
        return self.gather(x, first, axis), first, inverse, counts
