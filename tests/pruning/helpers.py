"""Running `prune`, and recording all that a user can see of a run."""

import re

NOTE = re.compile(
    r"\s*This run was pruned on [\d-]+\. It has no prompts, events or workspaces, and cannot go on\. ?"
)


def prune(project, *flags, age="0s", expect=0):
    return project.cli("prune", "--older-than", age, "--json", *flags, expect=expect)


def ids(result):
    return [each["run_id"] for each in result["pruned"]]


def reasons(result):
    return {each["run_id"]: each["reason"] for each in result["kept"]}


def private_refs(project):
    refs = project.git("for-each-ref", "--format=%(refname)").split()
    return [ref for ref in refs if not ref.startswith("refs/heads/")]


def workspaces(project):
    return sorted(project.home.glob(".local/state/roundtable/workspaces/*/[!.]*"))


def lasting_output(project, run_id):
    """Return what the commands show of a run, without the parts that a prune is meant to change."""

    def without(record, *keys):
        return {key: value for key, value in record.items() if key not in keys}

    def output(*words):
        return project.cli(*words, "--run", run_id, expect=None)

    report, diff = output("report", "--json").json, output("diff")
    return {
        "runs": [without(run, "workspace", "pruned_at") for run in project.cli("runs", "--json").json],
        "summary": without(report, "workspace", "pruned_at", "markdown"),
        "markdown": NOTE.sub("", report["markdown"]).rstrip(),
        "html": NOTE.sub("", output("report", "--html").stdout),
        "audit": [without(call, "prompt", "is_pruned") for call in output("audit", "--json").json],
        "stats": project.cli("stats", "--json").json,
        "diff": diff.stdout,
        "branches": project.git("for-each-ref", "refs/heads"),
    }


def assert_prunes(project, run_id):
    """Prune a project's only run, and check what goes and what stays. Return its entry in the JSON."""
    before, rows = lasting_output(project, run_id), project.query("SELECT * FROM events")
    files, refs = workspaces(project), private_refs(project)
    planned = prune(project, "--dry-run")
    assert (project.query("SELECT * FROM events"), workspaces(project)) == (rows, files)
    assert private_refs(project) == refs

    done = prune(project)

    assert (ids(done), done["pruned"]) == ([run_id], planned["pruned"])
    assert lasting_output(project, run_id) == before
    assert project.query("SELECT * FROM prompts") == workspaces(project) == []
    assert [ref for ref in private_refs(project) if run_id in ref] == []
    assert project.query("SELECT * FROM events WHERE type LIKE 'step.%' OR type = 'run.ended'") == []
    assert project.query("PRAGMA foreign_key_check") == []
    assert NOTE.search(project.cli("report", "--run", run_id).stdout)
    assert ids(prune(project)) == []
    return done["pruned"][0]


def assert_refused(project, *words):
    calls = len(project.model.requests)
    assert "has been pruned, so it cannot be resumed or continued" in project.cli(*words, expect=2).stderr
    assert len(project.model.requests) == calls
