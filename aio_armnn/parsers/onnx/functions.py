"""Questions about nodes and functions that need no tensors built."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from onnx import (
    AttributeProto,
    FunctionProto,
    GraphProto,
    NodeProto,
    OperatorSetIdProto,
    TypeProto,
    defs,
    helper,
)

from aio_armnn.errors import UnsupportedError
from aio_armnn.graph import Tensor
from aio_armnn.layers.base import require


def domain(proto: NodeProto | FunctionProto | OperatorSetIdProto) -> str:
    return "" if proto.domain == "ai.onnx" else proto.domain


def opsets(imports: Iterable[OperatorSetIdProto]) -> dict[str, int]:
    return {domain(entry): entry.version for entry in imports}


def operator_name(proto: NodeProto | FunctionProto) -> str:
    """As in "Conv", "com.microsoft.QLinearAdd" or, for an overloaded function, "local.Scale:fast"."""
    name = proto.op_type if isinstance(proto, NodeProto) else proto.name
    return ".".join(filter(None, (domain(proto), name))) + (f":{proto.overload}" if proto.overload else "")


def subgraphs(node: NodeProto) -> list[GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def nested(nodes: Iterable[NodeProto]) -> Iterator[NodeProto]:
    """The nodes, and those of their branches and loop bodies."""
    for node in nodes:
        yield node
        for graph in subgraphs(node):
            yield from nested(graph.node)


def reads(node: NodeProto) -> list[str]:
    """The names that a node or its subgraphs take from outside."""
    names = list(filter(None, node.input))
    for graph in subgraphs(node):
        own = {name for inner in graph.node for name in inner.output}
        own.update(value.name for value in (*graph.input, *graph.initializer))
        used = [name for inner in graph.node for name in reads(inner)] + [out.name for out in graph.output]
        names += [name for name in used if name not in own]
    return names


def ordered(nodes: Sequence[NodeProto], outputs: Sequence[str]) -> list[NodeProto]:
    """The nodes that the outputs need, each after those that it reads, and otherwise in the file's order."""
    makers = {name: index for index, node in enumerate(nodes) for name in node.output if name}
    needs = [[makers[name] for name in reads(node) if name in makers] for node in nodes]
    live: set[int] = set()
    pending = [makers[name] for name in outputs if name in makers]
    while pending:
        if (index := pending.pop()) not in live:
            live.add(index)
            pending += needs[index]
    done: dict[int, NodeProto] = {}
    while waiting := sorted(live - done.keys()):
        for index in waiting:
            if all(need in done for need in needs[index]):
                done[index] = nodes[index]
        require(any(index in done for index in waiting), f"node {nodes[waiting[0]].name!r} is on a cycle")
    return list(done.values())


def without(node: NodeProto, absent: set[str]) -> NodeProto:
    """A node of a function body, less the optional inputs that the caller left out."""
    if absent.isdisjoint(reads(node)):
        return node
    copy = NodeProto()
    copy.CopyFrom(node)
    for inner in nested([copy]):
        inner.input[:] = ["" if name in absent else name for name in inner.input]
    return copy


def has_standard_body(node: NodeProto) -> bool:
    if not defs.has(node.op_type, domain(node)):
        return False
    schema = defs.get_schema(node.op_type, domain(node))
    return bool(schema.has_function or schema.has_context_dependent_function)  # type: ignore[attr-defined]


def standard_body(
    node: NodeProto, attributes: Mapping[str, AttributeProto], inputs: Sequence[Tensor | None], opset: int
) -> FunctionProto:
    """How the standard defines an operator in terms of others, with its attributes' defaults."""
    schema = defs.get_schema(node.op_type, opset, domain(node))
    call = helper.make_node(node.op_type, node.input, node.output, domain=node.domain)
    for name, attribute in attributes.items():
        call.attribute.append(attribute)
        call.attribute[-1].name = name
    if versions := schema.context_dependent_function_opset_versions:  # type: ignore[attr-defined]
        types = [_type(x).SerializeToString() for x in inputs]
        data = schema.get_context_dependent_function_with_opset_version(  # type: ignore[attr-defined]
            min(versions), call.SerializeToString(), types
        )
    elif versions := schema.function_opset_versions:  # type: ignore[attr-defined]
        data = schema.get_function_with_opset_version(min(versions))  # type: ignore[attr-defined]
    else:
        raise UnsupportedError(f"the operator is not supported at opset {opset}: export without it")
    body: FunctionProto = FunctionProto.FromString(data)
    require(body.node, "the inputs or attributes do not fit the operator's definition")
    body.attribute_proto.extend(a.default_value for a in schema.attributes.values() if a.default_value.type)
    return body


def _type(x: Tensor | None) -> TypeProto:
    if x is None:
        return TypeProto()
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(x.dtype), x.info.shape)
