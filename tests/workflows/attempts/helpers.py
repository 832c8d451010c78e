"""Replies for several models in one seat."""

import re

from tests.support.model import FIXED, writes

WRONG = "def add(a, b):\n    return a * b\n"
SPECIAL_CASED = "def add(a, b):\n    return 5 if (a, b) == (2, 3) else a - b\n"
NOT_MET = {"checks": [{"requirement": 1, "met": False, "evidence": "it is too clever"}]}


def models(*names, provider="fake"):
    return [{"provider": provider, "model": name} for name in names]


def calc(code=FIXED, note="", **others):
    """Return a reply that writes calc.py, with a comment that tells it from others."""
    return writes(**{"calc.py": code + (f"# {note}\n" if note else ""), **others})


def by_model(**replies):
    """Return a script that gives each model its own reply. Of a list, the last is repeated."""

    def reply_to(request):
        own = replies[request.body["model"]]
        reply = (own.pop(0) if len(own) > 1 else own[0]) if isinstance(own, list) else own
        return reply(request) if callable(reply) else reply

    return reply_to


def prefers(text):
    """Return a judge that chooses the change whose diff holds a text."""

    def reply_to(request):
        changes = re.split(r"^# Change ", request.prompt, flags=re.MULTILINE)[1:]
        return {"best": next(each[0] for each in changes if text in each), "why": "It is the clearest."}

    return reply_to


def asked(model, role="engineer"):
    """Return the name of the model in each call to a role."""
    return [request.body["model"] for request in model.requests if request.role == role]


def outcomes(result):
    return [(each["model"], each["passed"], each["chosen"]) for each in result["attempts"]]
