# What scripts/demo runs. The embedded model needs no account. It is very small: use it to try
# Roundtable, not to judge code.
project:
  name: demo
  repo: repo
  objective: Write the Python function celsius_to_fahrenheit(celsius) in temperature.py.
  requirements:
    - celsius_to_fahrenheit converts degrees Celsius to degrees Fahrenheit.
  test_command: python -m pytest -q --tb=no  # tracebacks slow this model, and it copies from them

budget: {max_rounds: 1, max_fix_rounds: 3, max_calls: 14}

permissions:
  engineer: {paths: [temperature.py]}  # not the test

providers:
  embedded: {type: local, model: HuggingFaceTB/SmolLM2-360M-Instruct}

# This model copies whatever code it is shown. So the seats see little, and the engineer writes its file afresh.
agents:
  proposer: &seat {provider: embedded, temperature: 0, max_tokens: 900, context_chars: 280}
  critic: *seat
  engineer: {<<: *seat, temperature: 0.2, context_chars: 0}
  validator: *seat
  synthesizer: *seat
