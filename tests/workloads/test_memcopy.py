import anyio
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import aio_armnn as ann
from aio_armnn.backend import HostHandle, MemCopyWorkload, QueueDescriptor, WorkingMemDescriptor
from tests.workloads.plugins import DeviceArena, DeviceHandle

PADDING = -1


def padded(shape, extra):
    """A handle inside a larger block, and the block."""
    block = np.full([size + more for size, more in zip(shape, extra, strict=True)], PADDING, np.int32)
    return HostHandle(block[tuple(map(slice, shape))]), block


async def test_a_handle_shares_its_array_and_tells_its_strides():
    handle, block = padded((2, 3), (0, 5))
    assert (handle.info, handle.strides) == (ann.TensorInfo((2, 3), np.int32), (32, 4))
    (await handle.map())[1, 2] = 7
    await handle.unmap()
    assert block.ravel().tolist().index(7) == 10


@pytest.mark.parametrize("shape", [(2, 3, 4), (2, 0, 4), (40, 50, 60)], ids=["small", "empty", "large"])
@pytest.mark.parametrize("extras", [[(0, 0, 0), (0, 0, 0)], [(0, 1, 3), (0, 0, 0)], [(1, 0, 2), (0, 2, 1)]])
@pytest.mark.parametrize("own", [True, False], ids=["execute", "execute_async"])
async def test_each_side_has_its_own_strides_and_padding_is_skipped(shape, extras, own):
    (source, _), (destination, block), (idle, idle_block) = (padded(shape, x) for x in (*extras, (0, 0, 0)))
    expected = source.array[...] = np.arange(source.array.size).reshape(shape)
    if own:
        await MemCopyWorkload(QueueDescriptor([source], [destination])).execute()
    else:
        workload = MemCopyWorkload(QueueDescriptor([source], [idle]))
        await workload.execute_async(WorkingMemDescriptor([source], [destination]))
    assert_array_equal(destination.array, expected)
    assert (block != PADDING).sum() == expected.size
    assert (idle_block == PADDING).all()


async def test_each_input_goes_to_its_own_output_through_two_devices():
    arrays = [np.arange(6, dtype=np.float32).reshape(2, 3), np.array(-5, np.int8)]
    first = list(map(HostHandle, arrays))
    devices = [[DeviceArena(64).handle(handle.info, 8) for handle in first] for _ in range(2)]
    last = [HostHandle.allocate(handle.info) for handle in first]
    for sources, destinations in zip([first, *devices], [*devices, last], strict=True):
        await MemCopyWorkload(QueueDescriptor(sources, destinations)).execute()
    for handle, array in zip(last, arrays, strict=True):
        assert_array_equal(handle.array, array, strict=True)
    assert not any(handle.maps for side in devices for handle in side)


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        ([np.zeros((2, 2), np.int32)], r"expected int32 \(2, 3\), got int32 \(2, 2\)"),
        ([np.zeros((4, 2, 3), np.int32)], r"got int32 \(4, 2, 3\)"),
        ([np.zeros((2, 3), np.float32)], "got float32"),
        ([], r"takes 1 output\(s\), got 0"),
    ],
)
async def test_unequal_tensors_are_an_error(outputs, message):
    inputs, outputs = [padded((2, 3), (0, 0))[0]], list(map(HostHandle, outputs))
    with pytest.raises(ann.InputError, match=message):
        MemCopyWorkload(QueueDescriptor(inputs, outputs))
    with pytest.raises(ann.InputError, match=message):
        await MemCopyWorkload(QueueDescriptor(inputs, inputs)).execute_async(
            WorkingMemDescriptor(inputs, outputs)
        )


async def test_a_cancelled_scope_still_unmaps():
    class Slow(DeviceHandle):
        async def unmap(self):
            await anyio.lowlevel.checkpoint()
            await super().unmap()

    handle = Slow(ann.TensorInfo((1,)), np.zeros(4, np.uint8))
    with anyio.CancelScope() as scope:
        async with handle.mapped():
            scope.cancel()
    assert handle.maps == 0
