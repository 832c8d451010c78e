"""One conductor a run. It holds nothing that matters: restarted, it replays the journal and goes on.

Each kind has a module of its own, so that a run imports only its own rules.
"""
