"""Loading a report in headless Chromium, driven over its DevTools pipe."""

import base64
import itertools
import json
import shutil
import subprocess
import tempfile
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest

FLAGS = (
    *("--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage", "--remote-debugging-pipe"),
    *("--disable-background-networking", "--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND"),
    *("--no-first-run", "--no-proxy-server", "--window-size=1100,900"),
)
PATIENCE_SECONDS = 300


class Page:
    def __init__(self, process, path):
        self._process, self._numbers, self._session, self.events = process, itertools.count(1), {}, []
        target = self._call("Target.createTarget", url="about:blank")
        self._session = self._call("Target.attachToTarget", flatten=True, **target)
        for domain in "Page", "Network", "Log":
            self._call(f"{domain}.enable")
        self._call("Page.navigate", url=Path(path).resolve().as_uri())
        while not self.evaluate("location.protocol == 'file:' && document.readyState == 'complete'"):
            pass

    def evaluate(self, script):
        """The value of a JavaScript expression. The page's own ban on scripts does not apply to it."""
        reply = self._call("Runtime.evaluate", expression=script, returnByValue=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def text(self, selector="body"):
        return self.evaluate(f"document.querySelector({json.dumps(selector)}).innerText")

    def rows(self, table):
        rows = f"[...document.querySelector({json.dumps(table)}).rows]"
        return self.evaluate(f"{rows}.map(row => [...row.cells].map(cell => cell.innerText))")

    def check(self):
        """Assert that the page is self-contained, shows its pictures, has no script and fits the window."""
        assert self.evaluate("[...document.images].filter(image => !image.naturalWidth).map(image => image.alt)") == []
        assert self.evaluate("document.scripts.length") == 0
        assert self.evaluate("document.documentElement.scrollWidth <= window.innerWidth")
        asked = [event["request"]["url"] for event in self._events("Network.requestWillBeSent")]
        assert [url for url in asked[1:] if not url.startswith("data:")] == []
        assert [event for event in self._events("Log.entryAdded") if event["entry"]["level"] == "error"] == []

    def screenshot(self):
        """The whole page as PNG."""
        size = self._call("Page.getLayoutMetrics")["cssContentSize"]
        shot = self._call("Page.captureScreenshot", captureBeyondViewport=True, clip={**size, "scale": 1})
        return base64.b64decode(shot["data"])

    def pdf(self):
        """The page as it prints on A4."""
        return base64.b64decode(self._call("Page.printToPDF", paperWidth=8.27, paperHeight=11.69)["data"])

    def _events(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def _call(self, method, **params):
        number = next(self._numbers)
        message = {"id": number, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        self._process.stdin.flush()
        while (reply := self._receive()).get("id") != number:
            self.events.append(reply)
        assert "error" not in reply, reply
        return reply["result"]

    def _receive(self):
        message = b""
        while not message.endswith(b"\0"):
            waiting = self._process.stdout.peek()
            assert waiting, "Chromium stopped"
            message += self._process.stdout.read(waiting.find(b"\0") + 1 or len(waiting))
        return json.loads(message[:-1])


@contextmanager
def opened(path):
    """Yield the `Page` of an HTML file. Skips the test without Chromium."""
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None or not shutil.which("sh"):
        pytest.skip("CHROMIUM IS NOT INSTALLED, so no report was checked in a browser (apt-get install chromium)")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        # Chromium listens on file descriptor 3 and answers on 4.
        command = [
            "sh",
            "-c",
            'exec "$@" 3<&0 4>&1 >/dev/null 2>&1',
            "sh",
            program,
            f"--user-data-dir={profile}",
            *FLAGS,
        ]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            watchdog = threading.Timer(PATIENCE_SECONDS, process.kill)
            watchdog.start()
            try:
                yield Page(process, path)
            finally:
                process.terminate()
                process.wait()
                watchdog.cancel()
