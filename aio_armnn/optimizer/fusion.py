"""Joins elementwise layers to their producers. Formulas are only composed, so no bit of a result changes."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from aio_armnn.expressions import Expr, Formula
from aio_armnn.graph import Graph, Layer, Tensor
from aio_armnn.layers import Elementwise, Fused, Scan
from aio_armnn.optimizer.assignment import Choice
from aio_armnn.optimizer.crossings import awaited_by
from aio_armnn.optimizer.rewriter import Rewriter

# A kernel keeps an epilogue's values and the addresses of its operands in registers.
MAX_STEPS = 64
MAX_OPERANDS = 8


def fuse(graph: Graph, planned: Graph, choices: Mapping[Layer, Choice]) -> tuple[Graph, dict[Layer, Choice]]:
    """A fused layer has its producer's name and takes its consumer's place."""
    edit = Rewriter(graph)
    chosen = dict(choices)
    waits = {layer.output: bits for layer, bits in awaited_by(graph, planned, choices).items()}
    order = {layer.output: position for position, layer in enumerate(graph.layers)}
    readers = Counter({tensor: len(layers) for tensor, layers in graph.consumers.items()})
    readers.update(graph.outputs)

    def join(consumer: Layer) -> Layer | None:
        backend = chosen[consumer].backend
        producers = [edit.producers[x] for x in consumer.inputs if x in edit.producers and readers[x] == 1]
        # Formulas go first, since nothing more can join from the side once there is a head. Then the latest.
        producers.sort(key=lambda layer: (not isinstance(layer.op, Elementwise), -order[layer.output]))
        for producer in producers:
            # A producer that would come to wait for another backend could no longer run beside it.
            if chosen[producer].backend is not backend or waits[producer.output] != waits[consumer.output]:
                continue
            fused = _composed(producer, consumer)
            if fused is not None and backend.fuses(producer, consumer) and backend.declines(fused) is None:
                readers.subtract(set(producer.inputs) & set(consumer.inputs))
                absorbed[fused] = [*absorbed.pop(producer, ()), consumer.name, *absorbed.pop(consumer, ())]
                chosen[fused] = chosen[producer]
                return fused
        return None

    absorbed: dict[Layer, list[str]] = {}
    for layer in edit:
        while isinstance(layer.op, Elementwise) and (fused := join(layer)):
            layer = fused
        if isinstance(layer.op, Scan):
            choice, body = chosen[layer], layer.op.body
            body, _ = fuse(body, Graph((), (), ()), dict.fromkeys(body.layers, choice))
            layer = replace(layer, op=layer.op.with_graphs([body]))
            chosen[layer] = choice
        edit.keep(layer)
    for layer, names in absorbed.items():
        backend, reason = chosen[layer]
        chosen[layer] = Choice(backend, f"{reason}; fused with {', '.join(names)}")
    return edit.finish(), chosen


def _composed(producer: Layer, consumer: Layer) -> Layer | None:
    """One layer for both, if the shapes agree and it stays within the limits."""
    assert isinstance(consumer.op, Elementwise)
    if len(producer.outputs) != 1 or producer.binds or producer.output.shape != consumer.output.shape:
        return None
    second = consumer.op.formula
    head, inputs, first, operands = producer.parts
    if isinstance(producer.op, Elementwise):
        first, operands, inputs = producer.op.formula, producer.inputs, ()
    # The head's raw result, if there is a head, is the first parameter.
    raw = first.parameters[: len(first.parameters) - len(operands)]
    joined = list(dict.fromkeys(x for x in (*operands, *consumer.inputs) if x is not producer.output))
    if len(first.steps) + len(second.steps) > MAX_STEPS or len(joined) > MAX_OPERANDS:
        return None

    def both(*arguments: Expr) -> Expr:
        values: dict[Tensor, Expr] = dict(zip(joined, arguments[len(raw) :], strict=True))
        values[producer.output] = first(*arguments[: len(raw)], *(values[x] for x in operands))
        return second(*(values[x] for x in consumer.inputs))

    formula = Formula.trace(both, *raw, *(x.dtype for x in joined))
    op = Fused(head, formula) if raw else Elementwise(formula)
    return replace(producer, op=op, inputs=(*inputs, *joined), outputs=consumer.outputs)
