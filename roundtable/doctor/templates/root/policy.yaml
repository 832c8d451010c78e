# What a patch needs before it lands at the table.
approvals_required: 1
tests_required: true
protect_tests: true   # a proposal that weakens or rewrites an existing test needs a human's approval
high_risk_paths: []   # globs that need a security review and a human's approval
secrets_allowed_in: []   # globs, such as test fixtures, where the scan for secrets is off
max_batch: 8   # how many waiting patches are tested together; 1 tests each alone
