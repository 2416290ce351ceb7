"""Drives Chromium and Firefox alike, over WebDriver BiDi. Neither can look up a host."""

import base64
import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import time

from websockets.sync.client import connect

from tests.support import require

DESKTOP, PHONE = (1280, 900), (390, 844)
PATIENCE = 60  # seconds

_CHROMIUM_FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--hide-scrollbars"),
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--blink-settings=preferredColorScheme=0",
    *(["--no-sandbox"] if os.geteuid() == 0 else []),
]
_FIREFOX_PREFERENCES = {
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "layout.css.prefers-color-scheme.content-override": 0,
}


class Browser:
    """One tab, on a system that prefers a dark theme."""

    def __init__(self, socket, capabilities):
        self._socket, self._sent, self.complaints = socket, 0, []
        self._call("session.new", capabilities={"alwaysMatch": capabilities})
        self._call("session.subscribe", events=["log.entryAdded"])
        self._tab = self._call("browsingContext.create", type="tab")["context"]

    def open(self, url, size=DESKTOP):
        self._on_tab("browsingContext.navigate", url="about:blank", wait="complete")
        self._on_tab("browsingContext.setViewport", viewport={"width": size[0], "height": size[1]})
        self._on_tab("browsingContext.navigate", url=url, wait="complete")
        self.settle()

    def value(self, expression):
        script = f"(async () => JSON.stringify(await ({expression}) ?? null))()"
        answer = self._call(
            "script.evaluate", expression=script, target={"context": self._tab}, awaitPromise=True
        )
        assert answer["type"] == "success", answer["exceptionDetails"]["text"]
        return json.loads(answer["result"]["value"])

    def texts(self, selector):
        """Of the elements that can be seen."""
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.value(
            f"{found}.filter(it => it.checkVisibility()).map(it => it.innerText ?? it.textContent)"
        )

    def box(self, selector):
        return self.value(f"document.querySelector({json.dumps(selector)}).getBoundingClientRect()")

    def settle(self):
        """Waits until the page has drawn what it was asked to."""
        self.value("""new Promise(done => {
            const look = () => document.querySelector("[aria-busy=true]") ? setTimeout(look, 5) : done();
            requestAnimationFrame(() => setTimeout(look));
        })""")
        assert not self.complaints  # a script's error, or a request that the page's policy refused

    def click(self, selector):
        self.drag(selector, (0.5, 0.5))

    def drag(self, selector, *places, pointer="mouse"):
        """Presses at the first place and lets go at the last. Each is a share of the width and the height."""
        self.value(f"document.querySelector({json.dumps(selector)}).scrollIntoView({{block: 'center'}})")
        box = self.box(selector)
        points = [(box["x"] + x * box["width"], box["y"] + y * box["height"]) for x, y in places]
        first, *rest = ({"type": "pointerMove", "x": round(x), "y": round(y)} for x, y in points)
        actions = [first, {"type": "pointerDown", "button": 0}, *rest, {"type": "pointerUp", "button": 0}]
        self._perform({"type": "pointer", "id": pointer, "parameters": {"pointerType": pointer}}, actions)

    def type(self, selector, text):
        self.click(selector)
        keys = [{"type": kind, "value": key} for key in text for kind in ("keyDown", "keyUp")]
        self._perform({"type": "key", "id": "keyboard"}, keys)

    def screenshot(self, origin="viewport"):
        return base64.b64decode(self._on_tab("browsingContext.captureScreenshot", origin=origin)["data"])

    def _perform(self, source, actions):
        self._on_tab("input.performActions", actions=[source | {"actions": actions}])
        self.settle()

    def _on_tab(self, method, **params):
        return self._call(method, context=self._tab, **params)

    def _call(self, method, **params):
        self._sent += 1
        self._socket.send(json.dumps({"id": self._sent, "method": method, "params": params}))
        while (answer := json.loads(self._socket.recv(PATIENCE))).get("id") != self._sent:
            if answer.get("params", {}).get("level") == "error":
                self.complaints.append(answer["params"]["text"])
        assert answer["type"] == "success", answer
        return answer["result"]


@contextlib.contextmanager
def started(name, folder):
    if name == "chromium":
        options = {"binary": _program("chromium"), "args": [*_CHROMIUM_FLAGS, f"--user-data-dir={folder}"]}
        command, capabilities = [_program("chromedriver"), "--port=0"], {"goog:chromeOptions": options}
    else:
        lines = (
            f"user_pref({json.dumps(key)}, {json.dumps(to)});" for key, to in _FIREFOX_PREFERENCES.items()
        )
        (folder / "user.js").write_text("\n".join(lines))
        flags = ["--headless", "--no-remote", "--profile", folder, "--remote-debugging-port=0"]
        command, capabilities = [_program("firefox-esr", "firefox"), *flags], {}
    log = folder / "log"
    environment = os.environ | {"HOME": str(folder), "TZ": "Asia/Tokyo"}  # the page must keep to UTC
    with log.open("w") as file:
        process = subprocess.Popen(command, stdout=file, stderr=file, env=environment, start_new_session=True)
    try:
        with connect(f"ws://127.0.0.1:{_port_in(log)}/session", max_size=None, proxy=None) as socket:
            yield Browser(socket, capabilities)
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _program(*names):
    path = next(filter(None, map(shutil.which, names)), None)
    require(path, f"{names[0]} is not installed")
    return path


def _port_in(log):
    deadline = time.monotonic() + PATIENCE
    while not (said := re.search(r"(?:successfully on port |ws://127\.0\.0\.1:)(\d+)\D", log.read_text())):
        assert time.monotonic() < deadline, log.read_text()
        time.sleep(0.05)
    return said[1]
