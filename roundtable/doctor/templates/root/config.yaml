# Every key is optional, and the agent CLIs that are installed can debate with none of them.
version: 1
project_name: {{ name }}

storage:
  sqlite_path: .roundtable/roundtable.db

mcp:
  http_address: "127.0.0.1:7117"   # an address that is not loopback needs TLS and ROUNDTABLE_MCP_TOKEN
  socket_path: .roundtable/mcp/roundtable.sock
  tls_cert_file: ""
  tls_key_file: ""
  require_token: false

# providers:
#   openai: {type: api, sdk: openai_compat, api_key_env: OPENAI_API_KEY, model: MODEL}
#   embedded: {type: local}

# agents:
#   planner: {adapter: claude, prompt: You plan. Prefer the smallest change that works.}
#   skeptic: {provider: openai, prompt: You look for what would break.}
#   chair: {adapter: claude}   # these three make a team, for `roundtable run --goal TEXT --auto`
#   implementers: {count: 2, adapter: claude}
#   reviewers: {count: 1, adapter: codex}

# budget: {max_calls: 40, max_cost_usd: 5}   # for each debate, and each run of a team

# sandbox: {kind: container, allow_hosts: [pypi.org, files.pythonhosted.org]}   # or bubblewrap, or host
# Without test_command, set-up and tests are detected from the files. `roundtable doctor` shows them.
# setup_command: python3 -m venv .venv && .venv/bin/pip install -e . pytest
# test_command: .venv/bin/python -m pytest -q

# debate: {maxRounds: 10}   # the keys of roundtable.json, which this overrides
