"""One file an actor, binding Roundtable's rules to a mailbox. `tree` says which run, and how."""
