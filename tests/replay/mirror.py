"""A mirror of PyPI and npm on loopback, for tests that have no network. It is filled beforehand."""

import base64
import contextlib
import http.server
import json
import re
import shutil
import subprocess
import sys
import tempfile
import threading
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit


def fill_for_pip(folder, *requirements):
    """Download wheels of these packages and their dependencies."""
    if not (wheels := folder / "wheels").exists():
        pip = (sys.executable, "-m", "pip", "download", "-q", "--only-binary", ":all:")
        subprocess.run([*pip, "--dest", folder / "part", *requirements], check=True)
        (folder / "part").rename(wheels)


def fill_for_npm(folder, project):
    """Download all that `npm install` fetches in a project."""
    if not (cache := folder / "npm").exists():
        with tempfile.TemporaryDirectory() as scratch:
            shutil.copy(project / "package.json", scratch)
            install = ("npm", "install", "--ignore-scripts", "--no-audit", "--legacy-peer-deps")
            subprocess.run(
                [*install, "--cache", folder / "part"], cwd=scratch, check=True, capture_output=True
            )
        (folder / "part").rename(cache)


def fill_for_pnpm(folder, manifest, pnpm):
    """Download all that `pnpm install` fetches for a package.json, and return the text of its lock file."""
    if not (lock := folder / "pnpm-lock.yaml").exists():
        with tempfile.TemporaryDirectory() as name:
            (scratch := Path(name)).joinpath("package.json").write_text(manifest)
            run = partial(subprocess.run, cwd=scratch, check=True, capture_output=True)
            run([pnpm, "install", "--ignore-scripts", "--store-dir", scratch / "store"])
            installed = (each.name.replace("+", "/") for each in scratch.glob("node_modules/.pnpm/?*@*"))
            packages = {re.match(r".+?@[^_]+", each)[0] for each in installed}  # without their peers
            run(["npm", "cache", "add", "--cache", folder / "npm", *packages])
            shutil.copy(scratch / lock.name, lock)
    return lock.read_text()


def _files(folder):
    """Return the file for each path that the mirror serves."""
    files = {f"/wheels/{file.name}": file for file in folder.glob("wheels/*")}
    cache = folder / "npm/_cacache"
    for bucket in cache.glob("index-v5/*/*/*"):
        for line in filter(None, bucket.read_text().splitlines()):
            entry = json.loads(line.partition("\t")[2])
            if entry["integrity"] and "metadata" in entry:
                kind, _, encoded = entry["integrity"].split()[0].partition("-")
                digest = base64.b64decode(encoded).hex()
                file = cache / "content-v2" / kind / digest[:2] / digest[2:4] / digest[4:]
                files[urlsplit(entry["metadata"]["url"]).path] = file
    return files


@contextlib.contextmanager
def serving(folder):
    """Serve a filled folder, and yield its address. That is npm's registry, and its /simple is pip's."""
    files = _files(folder)
    links = "".join(f'<a href="{path}">{files[path].name}</a>' for path in files if path.endswith(".whl"))

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            is_index = self.path.startswith("/simple/")
            if not (is_index or self.path in files):
                return self.send_error(404)
            self.send_response(200)
            self.send_header("Content-Type", "text/html" if is_index else "application/octet-stream")
            self.end_headers()
            return self.wfile.write(links.encode() if is_index else files[self.path].read_bytes())

        def do_HEAD(self):  # uv asks whether it may fetch a part of a file
            self.send_response(200)
            self.end_headers()

        def handle(self):
            with contextlib.suppress(ConnectionError):  # uv hangs up once it has a wheel's metadata
                super().handle()

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
