"""The model APIs. Each SDK has a module of its own name, with an `answer` function built on `exchange`."""
