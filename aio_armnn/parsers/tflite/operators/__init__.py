"""What each operator means, as calls to `Network`. Every family has a table of converters."""

from aio_armnn.parsers.tflite.node import Converter
from aio_armnn.parsers.tflite.operators import (
    control,
    dense,
    detection,
    elementwise,
    indexing,
    movement,
    recurrent,
    reduction,
    resize,
    slicing,
)

_FAMILIES = control, dense, detection, elementwise, indexing, movement, recurrent, reduction, resize, slicing

CONVERTERS: dict[str, Converter] = {
    name: converter for family in _FAMILIES for name, converter in family.CONVERTERS.items()
}
