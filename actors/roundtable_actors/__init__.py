"""One file for each actor, which connects Roundtable's rules to a mailbox. `tree` says which actors run."""
