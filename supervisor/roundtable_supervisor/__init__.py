"""Supervised actors in OS processes, speaking msgpack over ZeroMQ.

The contract:

- An actor (`actor`) is a pykka actor in its own process, behind its own bounded `mailbox`.
- A call (`client`) is sent again, under the same id, until it is answered or its deadline passes.
  So a handler must be safe to run twice. Several calls may share a message (`batcher`).
- A `supervisor` restarts each child by its `spec`, kills one that hangs, and stops them in order.
- No process outlives the supervisor: not an actor (`forkserver`), nor an outside program (`programs`).
- All of this holds on Linux, and on a portable path that needs only POSIX and psutil (`system`).
- A timeout does not count the time in which its process was asleep or frozen (`clock`).
- A store has one owner at a time (`locks`).
- Any process can listen to what the supervisor and its actors do (`log`).

Nothing is imported here, so that a thin client pays only for the modules that it uses.
"""
