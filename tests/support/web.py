"""`Site`: a running `roundtable web`, spoken to over plain HTTP. tests/web/conftest.py adds a browser."""

import contextlib
import re
import secrets
import signal
import socket

import httpx

from roundtable.store.project_folder import ProjectFolder
from roundtable.web.addresses import run_url, store_key
from tests.support.waiting import until


class Site:
    """The web server of a `Project`, with a client that has signed in. No page or action may meet a bug."""

    def __init__(self, project, *flags, address="127.0.0.1:0", verify=False):
        if all(command.poll() is not None for command in project._started):  # or one may be reading the files
            project.save()
        self.project, self._flags = project, flags
        self._start(address)
        self.origin = self.link.partition("/?")[0]
        self.http = httpx.Client(base_url=self.origin, trust_env=False, timeout=120, verify=verify)
        self.secret = re.search(r'name="page-secret" content="(.*?)"', self.get(self.link).text)[1]

    def _start(self, address):
        self.command = command = self.project.launch("web", "--no-open", "--address", address, *self._flags)
        until(lambda: "\n" in command.output or command.poll() is not None, "the link")
        assert command.output, command.progress
        self.link = command.output.partition("\n")[0]

    def new_link(self):
        return self.project.cli("web", "--no-open").stdout.strip()

    def stop(self):
        self.command.send_signal(signal.SIGINT)
        self.command.finish(0)

    @contextlib.contextmanager
    def stopped(self):
        """Stop the server for the block, and then start it at the same port, which is kept from others."""
        self.stop()
        with socket.socket() as reserved:
            reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            reserved.bind(("127.0.0.1", self.http.base_url.port))
            yield
            self._start(self.origin.partition("//")[2])

    @property
    def _folder(self):
        is_a_root = self.project.database.parent != self.project.folder
        return ProjectFolder(self.project.folder, self.project.database if is_a_root else None)

    def run_path(self, run_id):
        """Return the path of a run's page."""
        return run_url(self._folder, run_id)

    def get(self, path, expect=200, **options):
        response = self.http.get(path, **options)
        assert response.status_code == expect, (response.text, self.crashes)
        return response

    def act(self, name, /, *, expect=200, key=None, **fields):
        """Send an action as the page does, and return the JSON answer. With `run`, the store is filled in."""
        headers = {"x-page-secret": self.secret, "idempotency-key": key or secrets.token_hex(8)}
        fields = ({"store": store_key(self._folder)} if "run" in fields else {}) | fields
        texts = {name: str(value) for name, value in fields.items()}
        response = self.http.post(f"/actions/{name}", json=texts, headers=headers)
        assert response.status_code == expect, (response.text, self.crashes)
        return response.json()

    @property
    def crashes(self):
        log = self.project.home / ".local/state/roundtable/web/crashes.log"
        return log.read_text() if log.exists() else ""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.http.close()
        if self.command.poll() is None:
            self.stop()
        assert "Traceback" not in self.crashes, self.crashes
