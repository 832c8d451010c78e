# Run this with `roundtable run FILE`. You get a branch and a report; your checkout is not touched.
project:
  name: {{ yaml(name) }}
  repo: {{ path(repo) }}
  objective: {{ yaml(objective) }}
  # The plan must cover each requirement, and the validator checks each.
  # requirements:
  #   - The public interface stays as it is.
{% if tooling.setup_command %}
  setup_command: {{ yaml(plain(tooling.setup_command)) }}  # prepares each fresh workspace
{% endif %}
{% if tooling.test_command %}
  test_command: {{ yaml(plain(tooling.test_command)) }}
{% else %}
  # test_command: make check  # no tests were found; without this key, each run looks again
{% endif %}
{% if tooling.python %}
  python: {{ path(tooling.python) }}
{% endif %}
{% if has_env_file %}
  # copy_files: [.env]  # if the tests need it; never committed, never put in a prompt
{% endif %}
  # include_uncommitted: true  # start from the checkout as it is, not from HEAD
  # test_gate: no_new_failures  # if some tests fail already

autonomy: 2  # 0: advise. 1: agree on a plan. 2: implement and test it too

budget:  # when one is reached the run halts; raise it and add --resume
  max_rounds: 2
  max_fix_rounds: 1
  max_calls: 14
  max_tokens: 2000000
  max_cost_usd: 10  # by the provider's own figure, or else estimated from list prices
  max_seconds: 3600

providers:
{% for name, provider in providers.items() %}
{% if provider.type == "local" %}
  # No CLI or key was found (see `roundtable doctor`). This model is good only for trying Roundtable.
{% endif %}
  {{ name }}: {{ yaml(provider) }}
{% endfor %}

agents:  # each also takes model, effort, fallback and max_turns
  proposer: {{ seat(maker, true, timeout_s=600) }}
  critic: {{ seat(checker, true, timeout_s=600) }}
  reviser: {{ seat(maker, true, timeout_s=600) }}
  engineer: {{ seat(maker, timeout_s=1200) }}
  validator: {{ seat(checker, true, timeout_s=600) }}
  synthesizer: {{ seat(maker) }}
