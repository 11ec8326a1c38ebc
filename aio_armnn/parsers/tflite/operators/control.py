"""Subgraphs and resource variables."""

from collections.abc import Sequence
from functools import partial

from aio_armnn.errors import ModelError
from aio_armnn.graph import Tensor
from aio_armnn.parsers.tflite.node import Converter, Node
from aio_armnn.parsers.tflite.tables import text
from aio_armnn.tensor import INT32


def _subgraph(node: Node, role: str) -> int:
    number: int | None = node.option(f"{role}SubgraphIndex", None)
    if number is None:
        raise ModelError(f"its options name no {role.lower()} subgraph")
    return number


def _written(node: Node) -> list[str]:
    """The variables that the operator's subgraphs may change. A body hands them back as outputs."""
    model = node.conversion.model
    graphs = [model.subgraphs[n] for callee in node.operator.callees for n in model.reachable(callee)]
    assigns = any(operator.name == "ASSIGN_VARIABLE" for graph in graphs for operator in graph.operators)
    recurs = any(tensor.is_variable for graph in graphs for tensor in graph.tensors)
    return list(node.conversion.state) if assigns or recurs else []


def _call(node: Node, role: str, inputs: Sequence[Tensor], state: dict[str, Tensor]) -> list[Tensor]:
    """A body's outputs, followed by its last values of the variables in `state`."""
    conversion, outer = node.conversion, node.conversion.state
    conversion.state = outer | state
    try:
        outputs = conversion.run(_subgraph(node, role), inputs)
        return [*outputs, *(conversion.state[name] for name in state)]
    finally:
        conversion.state = outer


def _keep_state(node: Node, names: list[str], results: list[Tensor]) -> list[Tensor]:
    split = len(results) - len(names)
    node.conversion.state.update(zip(names, results[split:], strict=True))
    return results[:split]


def branch(node: Node) -> list[Tensor]:
    state = {name: node.conversion.state[name] for name in _written(node)}
    bodies = [partial(_call, node, role, node.operands[1:], state) for role in ("Then", "Else")]
    return _keep_state(node, list(state), node.net.cond(node[0], *bodies))


def loop(node: Node) -> list[Tensor]:
    """Converters pass weights as loop variables. What the body never changes stays outside, a constant."""
    body, names = node.conversion.model.subgraphs[_subgraph(node, "Body")], _written(node)
    pairs = enumerate(zip(body.inputs, body.outputs, strict=True))
    changing = [position for position, (before, after) in pairs if before != after]

    def merged(values: Sequence[Tensor]) -> list[Tensor]:
        latest = dict(zip(changing, values, strict=False))
        return [latest.get(position, x) for position, x in enumerate(node.operands)]

    def call(role: str, values: Sequence[Tensor]) -> list[Tensor]:
        return _call(node, role, merged(values), dict(zip(names, values[len(changing) :], strict=True)))

    def step(*values: Tensor) -> list[Tensor]:
        results = call("Body", values)
        return [*(results[position] for position in changing), *results[len(body.outputs) :]]

    start = [*(node[position] for position in changing), *(node.conversion.state[name] for name in names)]
    final = node.net.while_loop(lambda *values: call("Cond", values)[0], step, start)
    return merged(_keep_state(node, names, final))


def handle(node: Node) -> Tensor:
    name, handles = (
        f"{text(node.option('Container', b''))}/{text(node.option('SharedName', b''))}",
        node.conversion.handles,
    )
    if name not in handles:
        handles.append(name)
    return node.net.constant(handles.index(name), INT32)


def _variable(node: Node) -> str:
    return node.conversion.handles[node.integer(0)]


def read_variable(node: Node) -> Tensor:
    name = _variable(node)
    if name not in node.conversion.state:
        raise ModelError(f"variable {name!r} is read before it has a value")
    return node.conversion.state[name]


def assign_variable(node: Node) -> list[Tensor]:
    node.conversion.state[_variable(node)] = node[1]
    return []


CONVERTERS: dict[str, Converter] = {
    "IF": branch,
    "WHILE": loop,
    "STABLEHLO_COMPOSITE": lambda node: node.conversion.run(_subgraph(node, "Decomposition"), node.operands),
    "CALL_ONCE": lambda node: [],  # its subgraph gave the variables their initial values
    "VAR_HANDLE": handle,
    "READ_VARIABLE": read_variable,
    "ASSIGN_VARIABLE": assign_variable,
}
