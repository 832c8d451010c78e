"""The API adapters behind a proxy."""

import asyncio
import contextlib
import os
import select
import socket
import socketserver
import threading

import pytest

from roundtable.providers.api import exchange
from roundtable.providers.proxies import proxy_for
from tests.support import turns

SDKS = ["openai_compat", "anthropic", "gemini", "ollama"]


class _Socks5(socketserver.StreamRequestHandler):
    """Notes the name that the client asks for, and connects it to the fake model whatever that is."""

    def handle(self):
        read = self.rfile.read
        read(read(2)[1])  # the ways in which the client can log in
        self.wfile.write(b"\x05\x00")
        assert read(4) == b"\x05\x01\x00\x03"  # connect, to a name
        self.server.names.append(read(read(1)[0]).decode())
        read(2)
        with socket.create_connection(self.server.target) as model, contextlib.suppress(ConnectionError):
            self.wfile.write(b"\x05\x00\x00\x01" + bytes(6))
            other = {model: self.request, self.request: model}
            while data := (ready := select.select(other, [], [])[0][0]).recv(65536):
                other[ready].sendall(data)


@pytest.fixture
def export():
    """Set variables for the SDKs' event loop, to which the tests' harness gives an environment of its own."""
    patch = pytest.MonkeyPatch()

    def on_the_loop(change, *args):
        async def run():
            change(*args)

        asyncio.run_coroutine_threadsafe(run(), exchange._shared_loop()).result()

    yield lambda name, value: on_the_loop(patch.setenv, name, value)
    on_the_loop(patch.undo)


@pytest.fixture
def socks(model):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Socks5) as server:
        server.daemon_threads, server.names, server.target = True, [], model.server_address
        server.host = f"127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def ask(sdk, address, folder):
    return turns.ask({"type": "api", "sdk": sdk, "base_url": address}, folder, {})


@pytest.mark.parametrize("sdk", SDKS)
@pytest.mark.parametrize("scheme", ["socks5h", "socks5", "socks"])
def test_a_socks_proxy_carries_the_call(sdk, scheme, socks, model, export, tmp_path):
    export("ALL_PROXY", f"{scheme}://{socks.host}")
    assert ask(sdk, f"http://localhost:{model.server_port}", tmp_path).text == "pong"
    assert socks.names == ["localhost"]


@pytest.mark.parametrize("sdk", SDKS)
@pytest.mark.parametrize("scheme", ["socks5h", "socks4"])
def test_a_model_in_no_proxy_is_reached_whatever_the_proxy(sdk, scheme, socks, model, export, tmp_path):
    export("ALL_PROXY", f"{scheme}://{socks.host}")
    export("NO_PROXY", "[::1], fd00::/8, 127.0.0.1")
    assert (ask(sdk, model.address, tmp_path).text, socks.names) == ("pong", [])


@pytest.mark.parametrize("sdk", SDKS)
@pytest.mark.parametrize("scheme", ["socks5h", "socks4"])
def test_a_proxy_that_fails_is_named_without_its_password(sdk, scheme, model, export, tmp_path):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{unheard.getsockname()[1]}"
        export("ALL_PROXY", f"{scheme}://me:hunter2@{host}")
        message = ask(sdk, model.address, tmp_path).failure.message
    assert f"through the proxy {scheme}://{host}" in message
    assert "hunter2" not in message


@pytest.mark.parametrize(
    ("no_proxy", "url", "is_direct"),
    [
        ("", "https://a.example", False),
        ("other, *", "https://a.example", True),
        ("EXAMPLE", "https://a.example", True),
        (".a.example", "https://a.example", True),
        ("*.example", "https://a.example", True),
        ("ample", "https://a.example", False),
        ("a.example:443", "https://a.example", True),
        ("a.example:80", "https://a.example", False),
        ("http://a.example/", "http://a.example", True),
        ("10.0.0.0/8", "http://10.1.2.3:11434", True),
        ("10.0.0.0/8,::1", "http://110.1.2.3", False),
        ("::1", "http://[::1]:8080", True),
        ("[::1]:8080", "http://[::1]:8080", True),
    ],
)
def test_the_forms_of_no_proxy(monkeypatch, no_proxy, url, is_direct):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("all_proxy", "proxy.example:3128")
    monkeypatch.setenv("no_proxy", no_proxy)
    assert proxy_for(url) == (None if is_direct else "http://proxy.example:3128")


@pytest.mark.slow
@pytest.mark.real_processes
def test_a_run_and_doctor_with_one_model_behind_the_proxy_and_one_not(project, model, socks):
    project.env |= {"ALL_PROXY": f"socks5h://{socks.host}", "NO_PROXY": "127.0.0.1"}
    far = {"type": "api", "sdk": "ollama", "host": f"localhost:{model.server_port}"}
    project.config["providers"]["far"] = far
    project.config["agents"]["critic"]["provider"] = "far"
    project.run()
    assert socks.names == ["localhost"]
    project.cli("doctor", project.file)
    assert socks.names == ["localhost"] * 2
