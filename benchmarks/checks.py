"""No result is timed before it has been checked."""

from collections.abc import Callable, Sequence

import numpy as np

_FLOAT, _HALF = 1e-4, 1e-3  # of the largest output value
_PEER_SPREAD = 7e-2  # how far a peer's own modes differ on a dynamically quantized model

Outputs = Sequence[np.ndarray]


def distance(actual: Outputs, expected: Outputs) -> float:
    """The largest difference in any output, as a share of that output's largest value."""
    if [x.shape for x in actual] != [x.shape for x in expected]:
        return np.inf
    pairs = [(a.astype(float), b.astype(float)) for a, b in zip(actual, expected, strict=True) if b.size]
    return float(np.max([np.abs(a - b).max() / (np.abs(b).max() or 1) for a, b in pairs], initial=0))


def is_close(actual: Outputs, oracle: Outputs) -> bool:
    return distance(actual, oracle) <= (_HALF if any(x.dtype == np.float16 for x in oracle) else _FLOAT)


def is_right(
    ours: Outputs, peers: Sequence[Outputs], quantized: bool, reference: Callable[[], Outputs]
) -> bool:
    """Roundings make quantized runtimes drift apart by many steps, so there CpuRef may decide instead.

    The tests hold CpuRef to the peers layer by layer.
    """
    if any(is_close(ours, theirs) for theirs in peers):
        return True
    return quantized and (distance(ours, peers[0]) <= _PEER_SPREAD or is_close(ours, reference()))


def is_fair(theirs: Outputs, oracle: Outputs, quantized: bool) -> bool:
    """Whether a peer computes the same thing, however roughly."""
    return np.isfinite(distance(theirs, oracle)) if quantized else distance(theirs, oracle) <= _PEER_SPREAD
