"""Headless Chromium, spoken to over the DevTools pipe, so it opens no port. It is for file:// pages."""

import base64
import itertools
import json
import os
import select
import shutil
import subprocess

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    " --disable-component-update --disable-sync --hide-scrollbars --remote-debugging-pipe"
)


class Browser:
    def __init__(self, home):
        chromium = shutil.which("chromium")
        assert chromium, "there is no chromium on the PATH; run scripts/install-screens"
        flags = [*FLAGS.split(), f"--user-data-dir={home}/profile", *["--no-sandbox"] * (os.geteuid() == 0)]
        # It reads descriptor 3 and writes to 4, and `Popen` cannot choose those numbers.
        self._process = subprocess.Popen(
            ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null', "sh", chromium, *flags],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={"HOME": str(home), "PATH": os.defpath, "LANG": "C.UTF-8"},
        )
        self._numbers, self._unread, self._session, self.events = itertools.count(1), b"", {}, []
        tab = self._ask("Target.createTarget", url="about:blank")
        self._session = self._ask("Target.attachToTarget", flatten=True, **tab)
        for domain in ("Page", "Log", "Network"):
            self._ask(f"{domain}.enable")
        self._ask("Emulation.setDefaultBackgroundColorOverride", color={"r": 0, "g": 0, "b": 0, "a": 0})

    def open(self, path, scheme="light", size=(1200, 900), scale=1):
        width, height = size
        metrics = {"width": width, "height": height, "deviceScaleFactor": scale, "mobile": False}
        self._ask("Emulation.setDeviceMetricsOverride", **metrics)
        self._ask("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])
        self.events.clear()
        self._ask("Page.navigate", url=path.as_uri())
        while not self.heard("Page.loadEventFired"):
            self.events.append(self._read())

    def heard(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def evaluate(self, expression):
        answer = self._ask("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def click(self, selector):
        """Click the middle of an element with the mouse."""
        x, y = self.evaluate(f"""{{
            const element = document.querySelector({json.dumps(selector)});
            element.scrollIntoView({{block: "center"}});
            const box = element.getBoundingClientRect();
            [box.x + box.width / 2, box.y + box.height / 2]
        }}""")
        for type in ("mousePressed", "mouseReleased"):
            self._ask("Input.dispatchMouseEvent", type=type, x=x, y=y, button="left", clickCount=1)

    def picture(self, down_to="body", margin=0, **encoding):
        """Return a screenshot of the page, from its top to the bottom of an element."""
        box = f"document.querySelector({json.dumps(down_to)}).getBoundingClientRect()"
        width, height = self.evaluate(f"[innerWidth, scrollY + {box}.bottom]")
        clip = {"x": 0, "y": 0, "width": width, "height": int(height) + margin, "scale": 1}
        shot = self._ask("Page.captureScreenshot", clip=clip, captureBeyondViewport=True, **encoding)
        return base64.b64decode(shot["data"])

    def close(self):
        try:
            self._process.communicate(timeout=30)  # it ends when its pipe closes
        finally:
            self._process.kill()

    def _ask(self, method, **params):
        message = {"id": next(self._numbers), "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        self._process.stdin.flush()
        while (answer := self._read()).get("id") != message["id"]:
            self.events.append(answer)
        assert "error" not in answer, answer
        return answer["result"]

    def _read(self):
        while b"\0" not in self._unread:
            assert select.select([self._process.stdout], [], [], 120)[0], "Chromium does not answer"
            more = os.read(self._process.stdout.fileno(), 2**20)
            assert more, "Chromium has ended"
            self._unread += more
        message, _, self._unread = self._unread.partition(b"\0")
        return json.loads(message)
