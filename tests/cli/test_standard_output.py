"""Standard output that is closed, full, or cannot spell every symbol."""

import os
import subprocess
from pathlib import Path

from tests.support import COMMAND, require, run_command


def print_schema(output):
    buffered = os.environ | {"PYTHONUNBUFFERED": ""}
    command = [*COMMAND, "schema", "rejected"]
    return subprocess.run(command, stdout=output, stderr=subprocess.PIPE, text=True, env=buffered)


def test_a_closed_pipe_ends_a_command_quietly():
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "wb") as pipe:
        done = print_schema(pipe)
    assert (done.returncode, done.stderr) == (1, "")


def test_a_full_disk_gets_one_message():
    require(Path("/dev/full").exists(), "there is no /dev/full")
    with Path("/dev/full").open("wb") as full:
        done = print_schema(full)
    assert done.returncode == 2
    assert done.stderr == "stream-engine: cannot write the output: No space left on device; free some space\n"


def test_a_symbol_beyond_the_encoding_is_spelt_out():
    narrow = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = run_command(
        "replay", "-", input="ts,symbol,price\n1700000000,漢,1\n", encoding="utf-8", env=narrow
    )
    assert done.returncode == 0
    assert done.stdout.startswith("\\u6f22: no edge")
