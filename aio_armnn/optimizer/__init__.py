"""From a model's graph to segments that backends can compile."""

from aio_armnn.optimizer.pipeline import optimize
from aio_armnn.optimizer.segments import Partition, Placement, Segment

__all__ = ["Partition", "Placement", "Segment", "optimize"]
