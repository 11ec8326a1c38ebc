"""What only a fresh interpreter can show."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

from tests.loops import PATIENCE

ROOT = Path(__file__).parents[1]


def python(script, cwd=ROOT, **environment):
    """What the script prints. It must end well, and say nothing on standard error."""
    command = [sys.executable, "-c", textwrap.dedent(script)]
    done = subprocess.run(
        command, cwd=cwd, env=os.environ | environment, capture_output=True, text=True, timeout=PATIENCE
    )
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return done.stdout
