"""The files under .roundtable/mcp/ that describe the tools and the server."""

import json
from pathlib import Path

from roundtable.client.endpoints import Endpoints
from roundtable.config.root import Root
from roundtable.config.root_schema import Address, Mcp
from roundtable.core.files import write_atomically
from roundtable.core.templates import Templates
from roundtable.tools import TOOLS

_TEMPLATES = Templates(Path(__file__).with_name("templates"))


def manifest() -> str:
    """Return the Markdown page that describes every tool."""
    return _TEMPLATES.text("manifest.md", tools=TOOLS.values())


def schemas() -> list[dict[str, object]]:
    """Return the name, description and input schema of every tool."""
    return [
        {"name": tool.name, "description": tool.description, "inputSchema": tool.schema}
        for tool in TOOLS.values()
    ]


def refresh(root: Root, mcp: Mcp) -> None:
    """Rewrite the generated files that are out of date, if the project has been initialised."""
    if root.config_file.exists():
        files = generated_files(root, mcp).items()
        write_atomically(
            {path: text for path, text in files if not path.is_file() or path.read_bytes() != text.encode()}
        )


def generated_files(root: Root, mcp: Mcp) -> dict[Path, str]:
    """Return the text of each generated file, by path.

    The files may be committed, so the paths in them are relative to the root.
    """
    socket_path = root.path / mcp.socket_path
    if socket_path.is_relative_to(root.path):
        socket_path = socket_path.relative_to(root.path)
    address = Address.parse(mcp.http_address)
    server = {
        "name": "roundtable",
        "url": Endpoints(address=address, socket_path=socket_path, certificate=mcp.tls_cert_file).url,
        "socket_path": str(socket_path),
        "command": "roundtable",
        "args": ["mcp", "stdio", "--root", "."],
    }
    folder = root.own_folder / "mcp"
    return {
        folder / "AGENT_MCP_MANIFEST.md": manifest(),
        folder / "tools.schema.json": json.dumps({"tools": schemas()}, indent=2) + "\n",
        folder / "server.json": json.dumps(server, indent=2) + "\n",
    }
