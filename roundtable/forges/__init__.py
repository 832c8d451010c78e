"""GitHub and Gitea, behind one protocol. docs/forges.md describes them for users.

`connect.Connection` opens the `protocol.Forge` of a repository. What it reads is in `records`, what it
posts goes through `posts`, and what it raises is in `errors`.
"""
