"""Headless Chromium, driven through its DevTools pipe."""

import base64
import json
import os
import re
import select
import signal
import subprocess
from contextlib import contextmanager

from tests.support.live import need

_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--hide-scrollbars",
    "--remote-debugging-pipe",
]


class Browser:
    def __init__(self, process):
        self._process, self._unread, self._sent, self._session = process, b"", 0, {}
        self._events, self._tab = [], None
        self.replace_tab()

    def replace_tab(self):
        self._session, old = {}, self._tab
        self._tab = self._call("Target.createTarget", url="about:blank")
        if old:
            self._call("Target.closeTarget", **old)
        self._session = self._call("Target.attachToTarget", **self._tab, flatten=True)
        for domain in ("Page", "Log", "Network"):
            self._call(f"{domain}.enable")

    def open(self, url, width=1200, dark=False, scale=1):
        self._call(
            "Emulation.setDeviceMetricsOverride",
            width=width,
            height=800,
            deviceScaleFactor=scale,
            mobile=False,
        )
        scheme = {"name": "prefers-color-scheme", "value": "dark" if dark else "light"}
        self._call("Emulation.setEmulatedMedia", media="", features=[scheme])
        self._events.clear()
        self._call("Page.navigate", url=url)
        self.wait_for_load()

    def visit(self, url, width=1200):
        """Opens a page, which must load nothing else, fit the width and show no undefined number."""
        self.open(url, width)
        assert (self.requests, self.complaints, self.overflows) == ([url], [], False)
        assert not re.search(r"\b(nan|inf|None)\b", self.run("document.body.innerHTML"))
        return self

    def text(self, selector="body"):
        return "\n".join(self.each(selector))

    def wait_for_load(self):
        while not self._of("Page.loadEventFired"):
            self._events.append(self._receive())
        self._events = [event for event in self._events if event.get("method") != "Page.loadEventFired"]

    def run(self, script):
        reply = self._call("Runtime.evaluate", expression=script, returnByValue=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def each(self, selector, expression="e.innerText"):
        return self.run(f"[...document.querySelectorAll({json.dumps(selector)})].map(e => {expression})")

    def click(self, selector):
        self.run(f"document.querySelector({json.dumps(selector)}).click()")
        self.wait_for_load()

    def press(self, selector):
        """Clicks something that loads no other page."""
        self.run(f"document.querySelector({json.dumps(selector)}).click()")

    def type(self, selector, text):
        self.run(f"document.querySelector({json.dumps(selector)}).focus()")
        self._call("Input.insertText", text=text)

    def tap(self, selector):
        """Puts a finger on its middle."""
        self.run(f"document.querySelector({json.dumps(selector)}).scrollIntoView({{block: 'center'}})")
        box = self.each(selector, "e.getBoundingClientRect().toJSON()")[0]
        point = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
        self._call("Input.dispatchTouchEvent", type="touchStart", touchPoints=[point])
        self._call("Input.dispatchTouchEvent", type="touchEnd", touchPoints=[])

    def as_printed(self):
        self._call("Emulation.setEmulatedMedia", media="print")

    @property
    def requests(self):
        urls = [event["request"]["url"] for event in self._of("Network.requestWillBeSent")]
        return [url for url in urls if not url.startswith("data:")]

    @property
    def complaints(self):
        """Such as breaches of the Content-Security-Policy, or a malformed SVG attribute."""
        return [event["entry"]["text"] for event in self._of("Log.entryAdded")]

    @property
    def overflows(self):
        return self.run("document.documentElement.scrollWidth > innerWidth")

    def picture(self, height=None):
        width, whole = self.run("[innerWidth, document.body.scrollHeight]")
        clip = {"x": 0, "y": 0, "width": width, "height": height or whole, "scale": 1}
        reply = self._call("Page.captureScreenshot", clip=clip, captureBeyondViewport=True)
        return base64.b64decode(reply["data"])

    def _of(self, method):
        own = (event for event in self._events if self._session.items() <= event.items())
        return [event["params"] for event in own if event.get("method") == method]

    def _call(self, method, **params):
        self._sent += 1
        message = {"id": self._sent, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        self._process.stdin.flush()
        while (reply := self._receive()).get("id") != self._sent:
            self._events.append(reply)
        assert "error" not in reply, reply
        return reply["result"]

    def _receive(self):
        while b"\0" not in self._unread:
            assert select.select([self._process.stdout], [], [], 60)[0], "Chromium does not answer"
            more = self._process.stdout.read1()
            assert more, "Chromium has ended"
            self._unread += more
        message, _, self._unread = self._unread.partition(b"\0")
        return json.loads(message)


@contextmanager
def chromium(folder):
    program = need("chromium", "Debian's chromium")
    flags = [*_FLAGS, f"--user-data-dir={folder}", *(["--no-sandbox"] if os.geteuid() == 0 else [])]
    # The pipe must be at descriptors 3 and 4.
    arguments = ["sh", "-c", 'exec "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh", program, *flags]
    pipe = subprocess.PIPE
    with subprocess.Popen(arguments, stdin=pipe, stdout=pipe, start_new_session=True) as process:
        try:
            yield Browser(process)
        finally:
            os.killpg(process.pid, signal.SIGKILL)
