"""The web page. It presents `views` and calls `client`, and has no rules of its own.

`pages` are rendered on the server, by the web actor, which only reads. `actions` run in the `web` command.
"""
