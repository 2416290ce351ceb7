"""Brokers for tests and benchmarks, all on loopback. STREAM_ENGINE_MOSQUITTO chooses Mosquitto's program."""

import getpass
import os
import shutil
import socket
import subprocess
import time
from pathlib import Path

SHIPPED_CONFIG = Path(__file__).parents[1] / "docs" / "mosquitto.conf"


def mosquitto_program():
    wanted = os.environ.get("STREAM_ENGINE_MOSQUITTO", "mosquitto")
    return shutil.which(wanted, path=os.pathsep.join([os.environ["PATH"], "/usr/sbin", "/usr/local/sbin"]))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_for(condition, seconds=30):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"still false after {seconds} s: {condition}")
        time.sleep(0.01)
    return value


class Mosquitto:
    """A context manager: Mosquitto with the documented configuration, on a free port.

    Keywords add to that configuration or replace its lines; `lines` go at its end as they are.
    """

    def __init__(self, folder, *lines, **settings):
        self.folder, self.port = Path(folder), free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self.folder.mkdir(parents=True, exist_ok=True)
        shipped = [line for line in SHIPPED_CONFIG.read_text().splitlines() if line and line[0] != "#"]
        ours = {
            "listener": f"{self.port} 127.0.0.1",
            "persistence_location": f"{self.folder}/",
            "user": getpass.getuser(),
        }
        merged = dict(line.split(" ", 1) for line in shipped) | ours | settings
        text = [f"{name} {value}" for name, value in merged.items()]
        (self.folder / "mosquitto.conf").write_text("\n".join([*text, *lines, ""]))
        self.process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def start(self):
        with (self.folder / "mosquitto.log").open("a") as log:
            command = [mosquitto_program(), "-c", self.folder / "mosquitto.conf"]
            self.process = subprocess.Popen(command, stdout=log, stderr=log)
        wait_for(self._listening)

    def stop(self):
        """A clean stop, at which sessions are saved."""
        self.process.terminate()
        self.process.wait()

    def _listening(self):
        if self.process.poll() is not None:
            raise RuntimeError((self.folder / "mosquitto.log").read_text())
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0
