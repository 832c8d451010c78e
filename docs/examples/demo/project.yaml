# What scripts/demo runs. The embedded model needs no account. It is very small: it shows the
# machinery, and is no judge of code.
project:
  name: primes
  repo: repo
  objective: Write the Python function is_prime(n) in primes.py.
  requirements:
    - is_prime returns True for prime numbers and False for other numbers.

budget: {max_rounds: 1, max_fix_rounds: 3, max_calls: 14}

permissions:
  engineer: {paths: [primes.py]}  # not the test

providers:
  embedded: {type: local, model: HuggingFaceTB/SmolLM2-360M-Instruct}

agents:
  proposer: &seat {provider: embedded, temperature: 0, max_tokens: 900}
  critic: *seat
  engineer: *seat
  validator: *seat
