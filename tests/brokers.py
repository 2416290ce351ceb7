"""Brokers for tests and benchmarks, all on loopback.

STREAM_ENGINE_MOSQUITTO and STREAM_ENGINE_RABBITMQ choose the programs, if they are not on the path.
"""

import contextlib
import getpass
import itertools
import os
import random
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

from tests.isolation import is_isolated

SHIPPED_CONFIG = Path(__file__).parents[1] / "docs" / "mosquitto.conf"


def mosquitto_program():
    wanted = os.environ.get("STREAM_ENGINE_MOSQUITTO", "mosquitto")
    return shutil.which(wanted, path=os.pathsep.join([os.environ["PATH"], "/usr/sbin", "/usr/local/sbin"]))


def rabbitmq_program():
    return shutil.which(os.environ.get("STREAM_ENGINE_RABBITMQ", "rabbitmq-server"))


# Under the ports that the system hands out by itself, one of which could be taken before it is used.
_PORTS = itertools.cycle(random.SystemRandom().sample(range(20_000, 32_768), 12_768))


def free_port():
    while True:
        port = next(_PORTS)
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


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
        wait_for(lambda: _listening(self.process, self.port, self.folder / "mosquitto.log"))

    def stop(self):
        """A clean stop, at which sessions are saved."""
        self.process.terminate()
        self.process.wait()


class RabbitMQ:
    """A context manager: RabbitMQ with its MQTT plugin and no other protocol, on a free port.

    As it starts, it binds a port on every interface for a moment, so it needs a namespace with only loopback.
    """

    def __init__(self, folder):
        assert is_isolated(), "start RabbitMQ only under tests.isolation.ISOLATED"
        self.folder, self.port = Path(folder), free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / "plugins").write_text("[rabbitmq_mqtt].")
        (self.folder / "rabbitmq.conf").write_text(
            f"listeners.tcp = none\nmqtt.listeners.tcp.1 = 127.0.0.1:{self.port}\n"
        )

    def __enter__(self):
        program, folder, epmd_port = Path(rabbitmq_program()), self.folder, free_port()
        environment = os.environ | {
            "PATH": f"{program.parent}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(folder),
            # These keep Erlang's name server and its distribution on loopback.
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "ERL_EPMD_PORT": str(epmd_port),
            "ERL_AFLAGS": "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1} +S 1 +sbwt none",
            "RABBITMQ_NODENAME": "rabbit@localhost",
            "RABBITMQ_DIST_PORT": str(free_port()),
            "RABBITMQ_CONFIG_FILE": str(folder / "rabbitmq.conf"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(folder / "plugins"),
            "RABBITMQ_MNESIA_BASE": str(folder / "data"),
            "RABBITMQ_LOG_BASE": str(folder),
        }
        with contextlib.ExitStack() as self._running, (folder / "output.log").open("a") as log:
            for command, port in ([program.with_name("epmd")], epmd_port), ([program], self.port):
                self.process = process = subprocess.Popen(
                    command, env=environment, stdout=log, stderr=log, start_new_session=True
                )
                self._running.callback(_end_group, process)
                wait_for(lambda one=process, at=port: _listening(one, at, folder / "output.log"), 120)
            self._running = self._running.pop_all()
        return self

    def __exit__(self, *_):
        self._running.close()


def _end_group(process):
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def _listening(process, port, log):
    if process.poll() is not None:
        raise RuntimeError(log.read_text())
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
