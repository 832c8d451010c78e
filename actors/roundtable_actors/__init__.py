"""The actors, which connect Roundtable's logic to mailboxes. `tree` says which of them run."""
