"""Runs the commands and Python examples of each page, from top to bottom, in a folder of sample files.

In `sh` blocks only our own commands are run. A block after `<!-- not run: WHY -->` is only parsed, and one
after `<!-- file: NAME -->` is saved under that name.
"""

import asyncio
import contextlib
import os
import re
import shlex
import shutil
import signal
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import typer

from stream_connectors.mqtt.embedded import embedded_broker
from stream_engine.cli import app, run
from stream_engine.service.settings import DEFAULT_STATE
from tests.brokers import free_port
from tests.support import run_command

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
COMMANDS = typer.main.get_command(app).commands

_BLOCK = re.compile(r"^(?:<!-- (not run|file): (.*?) -->\n+)?```(\w*)\n(?s:(.*?))^```", re.MULTILINE)
_CREDENTIALS = dict.fromkeys(["mqtt_version", "username", "ca_file", "cert_file", "key_file"])
_QUICK = {
    "demo": {"seconds": 0.2},
    "watch": {"seconds": 0.2},
    "feed": {"speed": "max", "rate": None, "batch": 1000},
    "synth": {"pairs": 25},
    "tune": {"population": 2, "generations": 1},
    "study": {"population": 4, "generations": 1},
}


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder, count = tmp_path_factory.mktemp("samples"), 6000
    symbols = {"history": "BTCUSDT", "trades": "BTCUSDT", "ticks": "BTCUSDT", "quotes": "BTCUSDT"}
    for day, (name, symbol) in enumerate((symbols | {"new": "BTCUSDT", "a": "A", "b": "B"}).items()):
        prices = (100 * np.exp(np.random.default_rng(day).normal(0, 2e-4, count).cumsum())).round(2)
        times = 1_700_000_000 + 30 * (count * min(day, 5) + np.arange(count))
        values = {"bid": prices, "ask": prices + 0.01} if name == "quotes" else {"price": prices, "size": 1}
        ticks = pd.DataFrame({"ts": times, "symbol": symbol, **values})
        ticks.to_csv(folder / f"{name}.csv", index=False)
        if name == "a":
            ticks.to_csv(folder / "a.csv.gz", index=False)
        if name == "b":
            ticks.to_parquet(folder / "b.parquet")
    return folder


@pytest.fixture
def brief_engine(monkeypatch):
    """`run` stops once it is online, and leaves the test run's signal handlers as they were."""

    async def until_online(service):
        running, ready = asyncio.create_task(service.run()), asyncio.create_task(service.ready.wait())
        await asyncio.wait([running, ready], timeout=30, return_when=asyncio.FIRST_COMPLETED)
        service.stop()
        await running
        assert service.ready.is_set()

    monkeypatch.setattr(run, "_run_until_signalled", lambda one: asyncio.run(until_online(one)))
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    yield
    for number, handler in handlers.items():
        signal.signal(number, handler)


def commands_in(text):
    """The arguments of each of our commands, and the file that its output is sent to."""
    for line in text.replace("\\\n", " ").splitlines():
        found = re.match(r"\s*(?:\w+=\S*\s+)*(?:stream-engine|scripts/run) ([a-z].*)", line)
        if found and "--help" not in line:
            words = [word for word in shlex.split(found[1], comments=True) if word != "&"]
            words = words[: words.index("|")] if "|" in words else words
            yield (words[:-2], words[-1]) if ">" in words else (words, None)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", _BLOCK.sub("", page.read_text()), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def parsed(words):
    return COMMANDS[words[0]].make_context(words[0], words[1:])


def run_here(words, url):
    """Whatever the page says, only our own broker is reached and only this folder is written to."""
    context = parsed([word.lstrip("/") for word in words])
    given = context.params
    if given.get("ray") or given.get("exchange"):  # other tests run those, cut off from the network
        return
    changes = _CREDENTIALS | _QUICK.get(words[0], {}) | {"broker": url, "metrics_port": free_port()}
    if given.get("embedded"):
        changes["broker"] = f"mqtt://127.0.0.1:{free_port()}"
    if words[0] == "run" and not given["state"]:  # a page's examples are often alternatives
        changes["state"] = tempfile.mkdtemp(dir=".") if Path(DEFAULT_STATE).exists() else DEFAULT_STATE
    given.update({name: value for name, value in changes.items() if name in given})
    with context:
        context.command.invoke(context)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_runs_and_its_links_lead_somewhere(page, samples, tmp_path, monkeypatch, brief_engine):
    shutil.copytree(samples, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    names, text = {"__name__": "example"}, page.read_text()
    with embedded_broker() as url:
        for mark, argument, language, body in _BLOCK.findall(text):
            if mark == "file":
                Path(argument).write_text(body)
            elif language == "python":
                code = compile(body, page.name, "exec")
                if not mark:
                    exec(code, names)
            elif language == "sh":
                for words, output in commands_in(body):
                    if mark:
                        parsed(words)
                        continue
                    with Path(output or "output").open("w") as file, contextlib.redirect_stdout(file):
                        run_here(words, url)
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", _BLOCK.sub("", text))
    targets = [(page.parent / name if name else page, anchor) for name, anchor in links]
    assert [file for file, _ in targets if not file.exists()] == []
    assert [(file.name, anchor) for file, anchor in targets if anchor and anchor not in anchors(file)] == []


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_examples_that_parse(name):
    examples = [words for words, _ in commands_in(COMMANDS[name].help.partition("Examples:")[2])]
    assert name in [words[0] for words in examples]
    for words in examples:
        parsed(words)


@pytest.mark.parametrize(("typed", "offered"), [("wa", "watch"), ("run --sha", "--shards")])
def test_shell_completion(typed, offered):
    request = {"_STREAM_ENGINE_COMPLETE": "complete_bash", "COMP_WORDS": f"stream-engine {typed}"}
    result = run_command(env=os.environ | request | {"COMP_CWORD": str(len(typed.split()))})
    assert result.stdout.split() == [offered]
