# One vendor plans and writes; another checks the plan and the result.
# REPO=~/code/my-project roundtable run feature.yaml
project:
  name: feature
  repo: ${REPO}
  objective: Add a --json flag to the command line that prints results as JSON.
  requirements:
    - With --json, stdout holds one JSON document and nothing else.
    - Without --json, the output is as it was.
    - New tests cover both.
  test_command: python -m pytest -q
  # python: ~/code/my-project/.venv/bin/python

budget: {max_rounds: 2, max_fix_rounds: 2, max_calls: 16, max_cost_usd: 10, max_seconds: 3600}

providers:
  claude: {type: cli, cli: claude}
  codex: {type: cli, cli: codex}

agents:
  proposer: {provider: claude, mode: read, timeout_s: 600}
  critic: {provider: codex, mode: read, effort: high, timeout_s: 600, fallback: claude}
  engineer: {provider: claude, timeout_s: 1200, on_usage_limit: wait}
  validator: {provider: codex, mode: read, timeout_s: 600, fallback: claude}
  synthesizer: {provider: claude}
