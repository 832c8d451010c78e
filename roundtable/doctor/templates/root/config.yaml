# Every key is optional. What `roundtable init` detected is filled in, and `roundtable doctor` checks it.
version: 1
project_name: {{ text(name) }}

storage:
  sqlite_path: .roundtable/roundtable.db

mcp:
  http_address: "127.0.0.1:7117"   # an address that is not loopback needs TLS and ROUNDTABLE_MCP_TOKEN
  socket_path: .roundtable/mcp/roundtable.sock
  tls_cert_file: ""
  tls_key_file: ""
  require_token: false

{% if providers %}
providers:
{% for name, provider in providers.items() %}
  {{ name }}: {{ yaml(provider) }}
{% endfor %}
{% else %}
# providers:
{% endif %}
#   local: {type: api, sdk: openai_compat, base_url: "http://localhost:8000/v1", model: MODEL}

{% if seats %}
agents:   # a team. `roundtable do` takes its writer and its checker from here too
  chair: {provider: {{ seats[0].name }}, timeout_s: {{ reading_s }}}
  implementers: {provider: {{ seats[0].name }}, timeout_s: {{ editing_s }}, count: {{ implementers }}}
  reviewers: {provider: {{ seats[1].name }}, timeout_s: {{ reading_s }}, count: 1}
{% else %}
# agents:   # without these, `roundtable do` seats the agents of your defaults, or those that are logged in
#   chair: {provider: claude}
#   implementers: {provider: claude, count: 2}
#   reviewers: {provider: codex, count: 1}
{% endif %}
#   skeptic: {provider: codex, prompt: You look for what would break.}   # for debates

{% if budget %}
budget: {{ yaml(budget) }}   # for each run, and each debate
{% else %}
# budget: {max_calls: 40, max_cost_usd: 5}   # for each run, and each debate
{% endif %}

{% if tooling.setup_command %}
setup_command: {{ text(tooling.setup_command) }}   # prepares each fresh workspace
{% endif %}
{% if tooling.test_command %}
test_command: {{ text(tooling.test_command) }}
{% else %}
# test_command: make check   # no tests were found; without this key, each run looks again
{% endif %}
{% if python %}
python: {{ text(python) }}
{% endif %}
{% if registries.variables %}
env:   # your own mirrors, since a sandbox cannot read your settings
{% for name, value in registries.variables.items() %}
  {{ name }}: {{ text(value) }}
{% endfor %}
{% endif %}

# `kind` is container, bubblewrap or host. Without it, `do --team` takes the strongest that works.
{% if registries.hosts %}
sandbox:
  allow_hosts: {{ yaml(registries.hosts) }}   # the registries that set-up and tests may reach
{% else %}
# sandbox: {kind: container, allow_hosts: [pypi.org, files.pythonhosted.org]}
{% endif %}

# debate: {maxRounds: 10}   # the keys of roundtable.json, which this overrides
