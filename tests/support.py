"""What tests of every subject share."""

import subprocess
import sys
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"


def shared(relative):
    """A path under the public data's folder; skips the test where that is absent."""
    if not (SHARED / relative).exists():
        pytest.skip(f"the public data is not beside the checkout: ../shared/{relative}")
    return SHARED / relative


def trephine(*arguments, status=0, **options):
    """Run the real command, and check its exit status and that it shows no traceback."""
    command = [sys.executable, "-m", "trephine", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == status, done.stdout + done.stderr
    return done
