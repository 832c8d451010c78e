"""The backend for agents that speak version 1 of the Agent Client Protocol (ACP).

`agent` is what the rest of Roundtable sees, and `presets` lists the known agents. Neither imports the SDK,
which is slow to load. One call is a `conversation` over a `channel`.
"""
