"""What a user can do, as plain functions that every front end calls. There is one module for each subject.

An action prints nothing, and raises `RoundtableError` if it is refused:

    with connect(root, env) as connection:
        decision = approvals.approve(connection, approval_id)

Thin commands import `claims` and `sessions`, so those avoid pydantic.
"""

from roundtable.client.actions.connection import Connection, connect

__all__ = ["Connection", "connect"]
