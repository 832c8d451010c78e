# What a patch needs before it lands at the table.
approvals_required: 1
tests_required: true
high_risk_paths: []   # globs that need a security review and a human's approval
secrets_allowed_in: []   # globs, such as test fixtures, where the scan for secrets is off
