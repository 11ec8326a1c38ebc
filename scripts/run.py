"""Set the project up in .venv, with nothing but Python, and run one of its jobs there."""

import argparse
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"

# Each job's extras, and its commands as Python's arguments.
JOBS = {
    "example": ("examples", ["examples/digits.py"]),
    "tests": ("test", ["-m pytest -n auto"]),
    "lint": ("test,lint", ["-m ruff check", "-m ruff format --check", "-m mypy"]),
}


def python(*arguments: str) -> None:
    if status := subprocess.call([VENV / "bin" / "python", *arguments], cwd=ROOT):
        sys.exit(status)


def set_up(extras: str) -> None:
    """Only when pyproject.toml has changed, so that a second run needs no network."""
    wanted, installed = (ROOT / "pyproject.toml").read_bytes(), VENV / f"installed {extras}"
    if not (installed.exists() and installed.read_bytes() == wanted):
        print(f"Installing .[{extras}] in {VENV}", flush=True)
        if not (VENV / "bin" / "pip").exists():
            venv.create(VENV, with_pip=True, symlinks=True)
        python("-m", "pip", "install", "--quiet", "--disable-pip-version-check", "-e", f".[{extras}]")
        installed.write_bytes(wanted)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=JOBS)
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="passed on to the job")
    options = parser.parse_args()
    extras, commands = JOBS[options.job]
    set_up(extras)
    for command in commands:
        python(*command.split(), *options.arguments)


if __name__ == "__main__":
    main()
