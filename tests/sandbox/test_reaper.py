"""The script that removes a dead caller's container, against a server that answers as Podman can."""

import socketserver
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler

from roundtable.sandbox import reaper


def test_a_removal_that_fails_while_the_container_exits_is_tried_again():
    statuses, removed = [500, 500, 204], []

    class Engine(BaseHTTPRequestHandler):
        def do_POST(self):
            pass

        def do_DELETE(self):
            removed.append(self.path)
            self.send_response_only(statuses.pop(0))
            self.end_headers()

    with (
        tempfile.TemporaryDirectory(dir="/tmp") as folder,
        socketserver.UnixStreamServer(f"{folder}/api.sock", Engine) as server,
    ):
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        subprocess.run(
            [sys.executable, "-IS", reaper.__file__, server.server_address, "mine"], input=b"", check=True
        )
        server.shutdown()
    assert removed == ["/containers/mine?force=true&v=true"] * 3
