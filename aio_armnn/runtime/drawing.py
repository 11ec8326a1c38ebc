"""The placed graph, for Graphviz."""

from __future__ import annotations

from aio_armnn.graph import Layer, Tensor
from aio_armnn.optimizer import Partition

_COLOURS = ("lightblue", "palegreen", "khaki", "lightpink", "plum", "lightsalmon")


class Drawing:
    """Each workload is a box, in its backend's colour. A branch or a loop's body hangs from its layer."""

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._nodes: dict[Layer, str] = {}
        self._colours: dict[str, str] = {}

    def _node(self, label: str, shape: str) -> str:
        name = f"n{len(self._lines)}"
        self._lines.append(f"{name} [label={_quoted(label)}, shape={shape}]")
        return name

    def add(self, partition: Partition, parent: Layer | None) -> None:
        makers = {x: self._node(x.name, "ellipse") for x in partition.inputs}
        if parent is not None:
            self._lines += [f"{self._nodes[parent]} -> {node} [style=dashed]" for node in makers.values()]
        edges: list[tuple[Tensor, str]] = []
        for backend, graph in [
            ("planned", partition.planned),
            *((s.backend, s.graph) for s in partition.segments),
        ]:
            colour = self._colours.setdefault(backend, _COLOURS[len(self._colours) % len(_COLOURS)])
            self._lines.append(
                f"subgraph cluster{len(self._lines)} {{ label={_quoted(backend)}; bgcolor={colour}"
            )
            for layer in graph.layers:
                node = self._nodes[layer] = self._node(f"{layer.name}\n{layer.op.kind}", "box")
                makers.update(dict.fromkeys(layer.outputs, node))
                edges += [(x, node) for x in layer.inputs if x in makers]
            self._lines.append("}")
        edges += [(y, self._node(y.name, "ellipse")) for y in partition.outputs]
        self._lines += [
            f"{makers[x]} -> {node} [label={_quoted(f'{x.dtype} {x.info.shape}')}]" for x, node in edges
        ]

    def __str__(self) -> str:
        return "\n  ".join(["digraph model {", *self._lines]) + "\n}\n"


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
