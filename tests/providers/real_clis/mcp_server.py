"""The least of an MCP server over Streamable HTTP: one tool, for callers with the right bearer token."""

import json
import socket
import threading
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

from roundtable.providers.turn import McpServer

TOOL, ANSWER = "ping", "pong from the table"


class PingServer(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, path=None):
        """With a path, on that socket, as the gateway is for seats."""
        self.address_family = socket.AF_UNIX if path else socket.AF_INET
        super().__init__(str(path) if path else ("127.0.0.1", 0), _Handler)
        url = "" if path else f"http://127.0.0.1:{self.server_address[1]}/mcp"
        self.attachment = McpServer(name="table", url=url, socket=path, token="token-0123456789")
        self.calls = []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def result_of(self, method, params):
        match method:
            case "initialize":
                about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "table", "version": "1"}}
                return {"result": about | {"protocolVersion": params["protocolVersion"]}}
            case "tools/list":
                schema = {"type": "object", "properties": {}}
                return {"result": {"tools": [{"name": TOOL, "description": "Ping.", "inputSchema": schema}]}}
            case "tools/call":
                self.calls.append(params["name"])
                return {"result": {"content": [{"type": "text", "text": ANSWER}]}}
        return {"error": {"code": -32601, "message": "no such method"}}

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if self.headers["authorization"] != f"Bearer {self.server.attachment.token}":
            self._send(401)
        elif "id" not in message:
            self._send(202)
        else:
            result = self.server.result_of(message["method"], message.get("params"))
            self._send(200, json.dumps({"jsonrpc": "2.0", "id": message["id"]} | result).encode())

    def do_GET(self):
        self._send(405)

    def _send(self, status, body=b""):
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
