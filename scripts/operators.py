"""Writes docs/operators.md. Run `python -m scripts.operators` after adding an operator or a kernel."""

import textwrap
from pathlib import Path

from aio_armnn.backend.own import OWN
from aio_armnn.parsers.onnx.node import CONVERTERS as ONNX
from aio_armnn.parsers.tflite.operators import CONVERTERS as TFLITE
from aio_armnn_cpu import CpuAcc
from aio_armnn_gpu import GpuFsa
from aio_armnn_ref import CpuRef
from tests.layers.armnn_layers import LAYERS, case

PAGE = Path(__file__).parents[1] / "docs" / "operators.md"
TEMPLATE = Path(__file__).with_name("operators.md.in")


def support(layer):
    """The input types that the examples can be built with, and what each backend takes of them."""
    networks = {}
    for kind in LAYERS[layer].types:
        net = case(layer, kind).network()
        first = next(iter([*net.inputs.values(), *net.outputs.values()]))
        networks[first.dtype.name] = net
    yield " ".join(networks)
    for backend in (CpuRef(), CpuAcc(), GpuFsa()):
        taken = [
            kind
            for kind, net in networks.items()
            if not any(OWN.declines(each) and backend.declines(each) for each in net.layers)
        ]
        yield "all" if len(taken) == len(networks) else " ".join(taken) or "none"


def row(layer):
    examples, note, _ = LAYERS[layer]
    shown = [f"`{example}`" for example in examples if example != "x"]
    cells = support(layer) if shown else [""] * 4
    return f"| {layer} | {'<br>'.join(filter(None, [*shown, note]))} | {' | '.join(cells)} |"


def listing(names, prefix=""):
    """Those in one namespace, as a paragraph."""
    own = (name.removeprefix(prefix) for name in names if name.startswith(prefix))
    return textwrap.fill(", ".join(sorted(name for name in own if name.isidentifier())) + ".", 120)


def page():
    return TEMPLATE.read_text().format(
        layers="\n".join(map(row, LAYERS)),
        tflite=listing(TFLITE),
        tflite_custom=listing(TFLITE, "custom "),
        onnx=listing(ONNX),
        microsoft=listing(ONNX, "com.microsoft."),
    )


if __name__ == "__main__":
    PAGE.write_text(page())
