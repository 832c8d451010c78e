"""From an issue to a pull request, and on through its checks and reviews. Nothing here prints.

    with Connection(root, env) as connection:
        request = issues.with_issue(request, connection, issues.read_issue(connection, "12"))
        request = starting.from_the_checkout(request, connection, root, env)
        ...  # run it
        opening.open_pull_request(found, env, connection)
        following.look(found, env, connection, work=start_the_launch)

Every step can be cut off and repeated. Only the run's own branch is pushed, and never with force.
"""
