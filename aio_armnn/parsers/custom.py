"""A user's meaning for an operator that the file format does not define."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from aio_armnn.graph import Tensor
from aio_armnn.network import Network

# It gets the network, the inputs (`None` for one that is left out) and the attributes, and adds layers.
Operator: TypeAlias = Callable[[Network, Sequence[Any], Mapping[str, Any]], Tensor | Sequence[Tensor]]
Operators: TypeAlias = Mapping[str, Operator]
