"""Replies for a run that the user adds requirements to."""

import re

from tests.support.model import PLAN


def _numbers(request):
    requirements = request.prompt.partition("# Requirements\n")[2].partition("\n\n")[0]
    return [int(number) for number in re.findall(r"^(\d+)\. ", requirements, re.MULTILINE)]


def all_met(request):
    return {"checks": [{"requirement": each, "met": True, "evidence": "seen"} for each in _numbers(request)]}


def last_unmet(request):
    reply = all_met(request)
    reply["checks"][-1] |= {"met": False, "evidence": "it lacks a docstring"}
    return reply


def plan(summary):
    return PLAN | {"summary": summary}


def subjects(project, branch):
    """Return the subjects of the commits that a branch adds to main, oldest first."""
    return project.git("log", "--reverse", "--format=%s", f"main..{branch}").splitlines()


def commit_on(project, branch, files):
    """Commit files on a branch as its user would, and go back to main."""
    project.git("switch", "-q", branch)
    project.commit(files)
    project.git("switch", "-q", "main")
