import os
import subprocess
import sys

import pytest

COMMAND = [sys.executable, "-m", "stream_engine"]


def require(present, reason):
    """Skips a test that lacks something, except in CI, where nothing may be lacking."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def run_command(*arguments, **options):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, **options)
