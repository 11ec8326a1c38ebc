"""A slice of the random networks, in a process of its own so that a crash shows its seed."""

import subprocess
import sys
from pathlib import Path


def test_wild_networks_match_the_reference_with_any_number_of_threads():
    command = [sys.executable, "-X", "faulthandler", "-m", "tests.cpu.fuzz", "0", "28"]
    result = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.count("seed") == 28
