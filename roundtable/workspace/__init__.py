"""The separate checkout in which a run works. The user's files, HEAD and index are never changed."""
