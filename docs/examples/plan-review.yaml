# Two API models critique and revise a written plan. There is no repository, and no code is written.
# PLAN=~/notes/migration.md roundtable run plan-review.yaml
project:
  name: plan-review
  objective: Review the plan in the evidence, and turn it into steps that are safe to carry out.
  context_files: ["${PLAN}"]
  requirements:
    - Every step can be rolled back, or is marked as a point of no return.
    - The plan says how success is measured.

autonomy: 1
budget: {max_rounds: 3, max_calls: 10, max_tokens: 200000}

providers:
  anthropic: {type: api, sdk: anthropic, api_key_env: ANTHROPIC_API_KEY}
  openai: {type: api, sdk: openai_compat, api_key_env: OPENAI_API_KEY}

agents:
  proposer: {provider: anthropic, model: "${ROUNDTABLE_CLAUDE_MODEL:-}"}
  critic: {provider: openai, model: "${ROUNDTABLE_OPENAI_MODEL:-}", max_tokens: 16000}
  synthesizer: {provider: anthropic, model: "${ROUNDTABLE_CLAUDE_MODEL:-}"}
