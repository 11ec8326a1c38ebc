import os
import pickle
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
# The emulator traps an instruction that its processor lacks.
PROCESSORS = {"neon-dot": "cortex-a76", "neon": "cortex-a53"}


class Emulator:
    """A Python for aarch64 that calls functions for the tests."""

    def __init__(self, python, processor):
        self._command = [python, "-c", "from tests.arm.guest import serve; serve()"]
        self._settings = {
            "QEMU_CPU": processor,
            "PYTHONPATH": f"{ROOT}:{ROOT / 'backends'}",
            "OPENBLAS_NUM_THREADS": "1",
        }
        self._process = None

    def __call__(self, function, *arguments):
        if self._process is None or self._process.poll() is not None:  # a crash fails one test only
            pipe, environment = subprocess.PIPE, os.environ | self._settings
            self._process = subprocess.Popen(self._command, stdin=pipe, stdout=pipe, env=environment)
        pickle.dump((function, arguments), self._process.stdin)
        self._process.stdin.flush()
        assert self._process.stdout.peek(), f"the emulator ended with status {self._process.wait()}"
        result, failure = pickle.load(self._process.stdout)
        assert failure is None, failure
        return result

    def close(self):
        if self._process is not None:
            self._process.communicate()


@pytest.fixture(scope="session")
def emulators():
    """One for each form of the kernels, on which that form is the best."""
    if not (python := os.environ.get("AIO_ARMNN_ARM_PYTHON")):
        pytest.skip(".ci/arm runs this under emulation")
    running = {form: Emulator(python, processor) for form, processor in PROCESSORS.items()}
    yield running
    for emulator in running.values():
        emulator.close()
