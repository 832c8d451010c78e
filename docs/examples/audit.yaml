# Advice only. The seats read the live checkout, ignored logs and data included, and write nothing.
# REPO=~/code/my-project roundtable run audit.yaml
project:
  name: audit
  repo: ${REPO}
  read_in_place: true
  objective: >
    Audit the error handling. Find where a failure is swallowed, retried without a limit, or
    leaves data half written, and propose fixes in order of harm.
  requirements:
    - Every finding cites a file and a line.
    - Every finding says how it can be triggered.

autonomy: 0
budget: {max_calls: 6, max_cost_usd: 5}

providers:
  claude: {type: cli, cli: claude}
  gemini: {type: cli, cli: gemini}

agents:
  proposer: {provider: claude, mode: read, timeout_s: 900}
  critic: {provider: gemini, mode: read, timeout_s: 900}
  synthesizer: {provider: claude}
