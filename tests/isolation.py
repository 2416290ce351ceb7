"""A network namespace with nothing but loopback, for libraries that contact public addresses."""

import os
import socket
import subprocess

# Its own process ids let nothing that was started inside outlive the command.
ISOLATED = [
    *("unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"),
    *(["--map-root-user"] if os.geteuid() else []),
    *("sh", "-c", 'PATH="$PATH:/usr/sbin:/sbin" ip link set lo up && "$@"', "sh"),
]


def can_isolate():
    try:
        return subprocess.run([*ISOLATED, "true"], capture_output=True).returncode == 0
    except FileNotFoundError:
        return False


def is_isolated():
    return [name for _, name in socket.if_nameindex()] == ["lo"]
