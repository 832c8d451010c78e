"""The actors, each of which connects Roundtable's rules to a mailbox. `tree` says which of them run."""
