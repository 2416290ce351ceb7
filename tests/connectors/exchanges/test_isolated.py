import importlib.util
import subprocess
import sys
from pathlib import Path

from tests.isolation import ISOLATED, can_isolate
from tests.support import require


def test_against_mocks_with_no_network(tmp_path):
    require(importlib.util.find_spec("ccxt"), "no ccxt; scripts/environment.py exchanges installs it")
    require(can_isolate(), "cannot make a network namespace; that takes unshare and ip")
    pytest = [sys.executable, "-m", "pytest", "-q", "--tb=short", f"--basetemp={tmp_path}/tests"]
    subprocess.run([*ISOLATED, *pytest, Path(__file__).with_name("isolated")], check=True)
