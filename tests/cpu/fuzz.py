"""CpuAcc against the reference on wild networks: `python -m tests.cpu.fuzz FIRST LAST [TARGET ...]`.

Each seed is printed before it runs, so that a crash shows it.
"""

import ctypes
import mmap
import sys
import traceback
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import numpy as np
import pytest

import aio_armnn as ann
from aio_armnn_cpu import CpuAcc, target, workload
from tests.cpu.wild import Wild
from tests.sentinels import guard_cpu


class CompiledOnce(CpuAcc):
    """For one network. Tiny caches send small layers down the paths of large ones."""

    def __init__(self, name, tiny_caches):
        super().__init__(name)
        self.target = replace(self.target, l1_bytes=2048, l2_bytes=32768) if tiny_caches else self.target
        self._compiled = {}

    def compile(self, segment, options):
        key = tuple(layer.name for layer in segment.layers)
        if key not in self._compiled:
            self._compiled[key] = super().compile(segment, options)
        return self._compiled[key]


def beside_a_hole(array, at_end):
    """A copy that touches an unreadable page, so that even a read whose value is dropped is caught."""
    page = mmap.PAGESIZE
    size = array.nbytes + -array.nbytes % page
    space = np.frombuffer(mmap.mmap(-1, size + 2 * page), np.uint8)
    for hole in (0, page + size):
        ctypes.CDLL(None).mprotect(ctypes.c_void_p(space.ctypes.data + hole), ctypes.c_size_t(page), 0)
    start = page + (size - array.nbytes) * at_end
    copy = space[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def outcome(model, inputs):
    try:
        return model.execute_blocking(inputs)
    except ann.InputError:
        return None


@contextmanager
def loaded(runtime, net, backend, **options):
    model = runtime.load_blocking(net, backends=[backend], **options)
    yield model
    model.close()


def assert_close(actual, expected, note):
    assert (actual is None) == (expected is None), f"only one side refused the inputs, {note}"
    for name, want in (expected or {}).items():
        got = actual[name]
        assert (got.shape, got.dtype) == (want.shape, want.dtype), name
        if not np.isfinite(want).all():  # from a window of padding alone; Winograd may widen it to a tile
            got = np.where(np.isnan(got), want, got)
        # Values are about 1 in size, so that is the scale of the errors even where the results cancel.
        atol = 1e-4 * np.abs(want[np.isfinite(want)]).max(initial=1) if want.dtype.kind == "f" else 0
        np.testing.assert_allclose(got, want, rtol=0, atol=atol, err_msg=f"{name}, {note}")


def check(seed, name, runtimes):
    """With sentinels on the first runtime, then in a shared arena on each, always with the same bits."""
    net, backend = Wild(seed), CompiledOnce(name, tiny_caches=seed % 5 == 0)
    feeds = list(net.feeds(*net.call_sizes()))
    with loaded(runtimes[0], net, "CpuRef", optimize=False) as model:
        expected = [outcome(model, inputs) for inputs, _ in feeds]
    options = {"optimize": seed % 11 != 0}
    with pytest.MonkeyPatch.context() as patch:
        guard_cpu(patch)
        with loaded(runtimes[0], net, backend, **options) as model:
            guarded = [outcome(model, inputs) for inputs, _ in feeds]
    for actual, want, (_, sizes) in zip(guarded, expected, feeds, strict=True):
        assert_close(actual, want, sizes)
    for number, runtime in enumerate(runtimes):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(workload, "_GRAIN", 1)
            patch.setattr(workload, "_CHUNK", 1)
            with loaded(runtime, net, backend, **options) as model:
                for want, (inputs, sizes) in zip(guarded, feeds, strict=True):
                    actual = outcome(model, {key: beside_a_hole(x, number != 1) for key, x in inputs.items()})
                    np.testing.assert_equal(actual, want, err_msg=f"{runtime.threads} threads, {sizes}")


def main(first, last, *names):
    names, failed = names or list(target.available()), False
    with ExitStack() as stack:
        runtimes = [stack.enter_context(ann.Runtime(threads, cache=False)) for threads in (1, 2, 5)]
        for seed in range(int(first), int(last)):
            name = names[seed % len(names)]
            print("seed", seed, name, flush=True)
            try:
                check(seed, name, runtimes)
            except (AssertionError, ann.Error):
                failed = True
                print("FAILED", seed, name, traceback.format_exc(), *Wild(seed).steps, sep="\n", flush=True)
    return failed


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
