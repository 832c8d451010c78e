"""The backlog of `roundtable start`: each issue that a writer labels becomes a run and a pull request.

    watcher    looks at the forge regularly, and pauses while it cannot
    intake     decides which labels count, and keeps a stranger's text as it stood
    work       takes one entry a step further: its run, its pull request, and the rounds on that
    runs       starts and stops the runs' actors
    reports    tells the user in the log, and the issue's readers in comments

All that must outlast a kill is in the store (`journal.backlog`), and every step can be repeated.
"""
