"""The ways in to the tools: MCP over HTTP (`http`), the line-JSON socket (`lines`) and the stdio `bridge`."""
