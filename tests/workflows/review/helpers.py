"""A branch with a planted bug, and findings about it."""

MEAN = "def mean(xs):\n    return sum(xs) // len(xs)\n"
FIXED_MEAN = MEAN.replace("//", "/")
PYTEST = "python -m pytest -q"


def finding(text, body=None, *, name="test_mean.py", line=2, **more):
    """Return a finding about stats.py, whose test has this one line as its body."""
    test = body and {"path": name, "content": f"import stats\n\n\ndef test_it():\n    {body}\n"}
    return {"severity": "high", "path": "stats.py", "line": line, "text": text, "test": test} | more


REAL = finding("mean rounds down", "assert stats.mean([1, 2]) == 1.5")
IMAGINED = finding("One number breaks it", "assert stats.mean([3]) == 3")
OPINION = finding("xs is a poor name", line=1, severity="low")


def found(*findings):
    return {"findings": list(findings)}


def plant(tasks, files=None):
    """Check out a branch that adds a `mean` that rounds down, and seat ann and bob as providers."""
    tasks.git("switch", "-qc", "feature")
    tasks.commit(files or {"stats.py": MEAN})
    tasks.defaults["test_command"] = PYTEST
    tasks.defaults["agents"] |= {name: tasks.agent(name, retries=0) for name in ("ann", "bob")}


def review(tasks, *words, expect=0, as_json=True):
    tasks.save()
    return tasks.cli("review", *words, *["--json"] * as_json, expect=expect)


def by_reviewer(**replies):
    """Return a script that gives each reviewer its own reply."""
    return lambda request: replies[request.body["model"]]


def statuses(result):
    return [(each["text"], each["status"]) for each in result["findings"]]
