"""Ctrl-C that arrives inside a C callback, as it does while kernels compile."""

import ctypes
import time

import pytest

from stream_engine.cli.interrupts import interruptible


@ctypes.CFUNCTYPE(None)
def interrupted_callback():
    raise KeyboardInterrupt


def fail():
    raise RuntimeError("no compiled object yet")


@pytest.mark.parametrize("afterwards", [fail, lambda: [time.sleep(0.01) for _ in range(1000)]])
def test_a_lost_interrupt_still_ends_the_command_quietly(afterwards, capsys):
    def command():
        with interruptible():
            interrupted_callback()
            afterwards()

    with pytest.raises(SystemExit, match="130"):
        command()
    assert not capsys.readouterr().err


def test_other_failures_are_not_hidden():
    with pytest.raises(RuntimeError), interruptible():
        fail()
