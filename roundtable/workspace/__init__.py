"""Where a run works: a git worktree of its own. The user's files, HEAD and index are never touched."""
