"""The read model that every front end shows, with one module for each subject.

A view is a frozen record of plain data: no colours and no markup. `pydantic_core.to_jsonable_python` turns
any of them into JSON. The functions that return views take a `store.Store`, and need no supervisor.
A list that a live screen reloads at every change has a size limit, and its query uses an index.

`store`, `claims`, `sessions`, `events` and `ids` avoid pydantic, for the commands that must start quickly.
"""
