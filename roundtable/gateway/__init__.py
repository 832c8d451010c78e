"""The ways to call the tools: MCP over HTTP (`http`), a JSON-lines socket (`jsonl`) and stdio (`bridge`)."""
