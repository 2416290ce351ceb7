#!/usr/bin/env python3
"""Usage: scripts/environment.py EXTRA,EXTRA [PROGRAM ARGUMENT...]

Installs the project with those extras in scripts/.venv, unless that is done, and runs a program from there.
It needs nothing but Python, and prints nothing on standard output.
"""

import fcntl
import hashlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

SCRIPTS = Path(__file__).resolve().parent
ROOT = SCRIPTS.parent
VENV = SCRIPTS / ".venv"
PYTHON = VENV / "bin" / "python"
CONSTRAINTS = SCRIPTS / "constraints.txt"
RECEIPT = VENV / "installed.json"  # absent while pip is at work, so that a half-done install is not trusted


def main():
    if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    extras, *command = sys.argv[1:]
    lock = os.open(SCRIPTS, os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)  # scripts started together wait for one install
    os.set_inheritable(lock, True)  # also for a pip that outlives this process
    try:
        set_up(set(filter(None, extras.split(","))))
    except subprocess.CalledProcessError:
        sys.exit(f"Could not set up {VENV}. Mend what is reported above, and run this again.")
    except KeyboardInterrupt:
        sys.exit(130)
    os.close(lock)
    if command:
        os.environ["PATH"] = f"{PYTHON.parent}{os.pathsep}{os.environ.get('PATH', os.defpath)}"
        os.execvp(command[0], command)


def set_up(extras):
    recipe = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + CONSTRAINTS.read_bytes()).hexdigest()
    receipt = read_receipt()
    if receipt and receipt["recipe"] == recipe and extras.issubset(receipt["extras"]):
        return
    print(f"Installing into {VENV}. This is done once, and takes a minute or so.", file=sys.stderr)
    if receipt:
        extras = extras.union(receipt["extras"])
        RECEIPT.unlink()
    else:
        call(new_enough_python(), "-m", "venv", "--clear", VENV)
    project = f".[{','.join(sorted(extras))}]" if extras else "."
    # Python compiles the few modules that it imports much sooner than pip compiles them all.
    compiling = "--compile" if sys.dont_write_bytecode else "--no-compile"
    pip = PYTHON, "-I", "-m", "pip", "--disable-pip-version-check"
    call(*pip, "install", "--quiet", compiling, "--constraint", CONSTRAINTS, "--editable", project)
    call(PYTHON, "-m", "compileall", "-q", "stream_engine", "connectors")  # as pip does for a wheel
    RECEIPT.write_text(json.dumps({"root": str(ROOT), "recipe": recipe, "extras": sorted(extras)}))


def read_receipt():
    """None unless the environment was finished, in this place, and its Python is still there."""
    try:
        receipt = json.loads(RECEIPT.read_text())
    except (OSError, ValueError):
        return None
    return receipt if receipt["root"] == str(ROOT) and PYTHON.exists() else None


def new_enough_python():
    check = "import sys; sys.exit(sys.version_info < (3, 11))"
    for python in [sys.executable, *(shutil.which(f"python3.{minor}") for minor in range(11, 20))]:
        if python and subprocess.call([python, "-c", check], stderr=subprocess.DEVNULL) == 0:
            return python
    sys.exit("stream-engine needs Python 3.11 or later; install it, and put it on the PATH.")


def call(*command):
    streams = {"stdin": subprocess.DEVNULL, "stdout": sys.stderr}
    subprocess.run(list(map(str, command)), cwd=ROOT, check=True, close_fds=False, **streams)


if __name__ == "__main__":
    main()
