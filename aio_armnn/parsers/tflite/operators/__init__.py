"""What each operator means, as calls to `Network`. Every family has a table of converters."""

from aio_armnn.parsers.tflite.node import Converter
from aio_armnn.parsers.tflite.operators import dense, elementwise, movement, reduction

CONVERTERS: dict[str, Converter] = {
    name: converter
    for family in (dense, elementwise, movement, reduction)
    for name, converter in family.CONVERTERS.items()
}
