"""`roundtable prune`: `choice` decides which runs go, `run_files` finds their folders and refs, and `removal`
deletes them. The store's own part is in `journal.pruning`.
"""
