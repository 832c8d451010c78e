"""A team in mid-run, on a scripted model: for the README's pictures, and to look at the UI by hand."""

import json
import random
import time

import yaml

from tests.support.model import Reply
from tests.support.team import APPROVE, makes, replaces, task, title_of
from tests.support.waiting import until

GOAL = "Add CSV export to the ledger, with tests and docs"
LEDGER = '''"""A list of entries, and its balance."""


class Ledger:
    def __init__(self):
        self.entries = []

    def add(self, payee, cents):
        self.entries.append((payee, cents))

    def balance(self):
        return sum(cents for _, cents in self.entries)


def as_money(cents):
    return str(cents / 100)
'''
TEST = "from ledger import as_money\n\n\ndef test_money():\n    assert as_money(150).startswith('1.5')\n"
EXPORT = """import csv

from ledger import as_money


def write_csv(ledger, file):
    rows = csv.writer(file)
    rows.writerow(["payee", "amount"])
    rows.writerows((payee, as_money(cents)) for payee, cents in ledger.entries)
"""
MONEY = 'return f"{cents / 100:.2f}"'
EXACT = 'sign = "-" if cents < 0 else ""\n    return f"{sign}{abs(cents) // 100}.{abs(cents) % 100:02}"'
ADD = "        self.entries.append"
WORK = {
    "Format amounts with two decimals": (
        "symbol:ledger.py#as_money",
        [replaces("ledger.py", "return str(cents / 100)", MONEY), replaces("ledger.py", MONEY, EXACT)],
    ),
    "Write a ledger as CSV": ("file:export.py", [makes(**{"export.py": EXPORT})]),
    "Let only owners export": (
        "file:auth.py",
        [makes(**{"auth.py": "def may_export(user):\n    return user.is_owner\n"})],
    ),
    "Refuse an empty payee": (
        "symbol:ledger.py#Ledger.add",
        [
            replaces(
                "ledger.py", ADD, f'        if not payee:\n            raise ValueError("no payee")\n{ADD}'
            )
        ],
    ),
    "Test the export": (
        "file:test_export.py",
        [
            makes(
                **{"test_export.py": "def test_import():\n    import export\n\n    assert export.write_csv\n"}
            )
        ],
    ),
    "Document the CSV format": (
        "file:docs/csv.md",
        [makes(**{"docs/csv.md": "# CSV\n\nOne row for each entry.\n"})],
    ),
}
FLOATS = {"vote": "revise", "reason_md": "A float loses cents above 2**53. Use integer arithmetic."}
FORMULAS = APPROVE | {
    "findings": [
        {
            "severity": "low",
            "path": "export.py",
            "line": 9,
            "text": "A spreadsheet runs a payee that starts with = as a formula.",
        }
    ]
}


def set_the_scene(team, think_s=0.0):
    """Script the run, and return the holds that stop it in the middle. Release them to let it finish."""
    model, chance, titles = team.model, random.Random(1), list(WORK)
    team.git("rm", "-q", "calc.py", "test_calc.py")
    team.commit({"ledger.py": LEDGER, "test_ledger.py": TEST})
    team.write({"../prices.yaml": yaml.safe_dump({"m": {"input": 3, "output": 15}})})
    team.config |= {
        "test_command": "python -m pytest -q",
        "pricing": "../prices.yaml",
        "budget": {"max_calls": 60, "max_cost_usd": 5},
        "providers": {name: team.provider() for name in ("north", "south")},
        "agents": {},
    }
    team.seat("chair", provider="north")
    team.seat("implementers", provider="north", count=3)
    team.seat("reviewers", provider="south", count=1)
    team.policy("high_risk_paths: [auth.py]")
    team.save()

    def after_some_thought(reply, tokens):
        time.sleep(
            think_s * chance.uniform(0.5, 1.5)
        )  # the model's own pace, which gives a timeline its shape
        return Reply(json.dumps(reply), usage=(chance.randint(tokens, 2 * tokens), tokens // 8, 0))

    plan = [task(title, WORK[title][0]) for title in titles]
    for later in plan[4:]:
        later["depends_on"] = [2]
    replies, holds = {title: list(WORK[title][1]) for title in titles}, {}
    for role, title in (("implementer", titles[4]), ("implementer", titles[5]), ("reviewer", titles[3])):
        holds[role, title] = model.hold()

    def answer(request):
        title = title_of(request)
        if request.role == "implementer":
            reply = after_some_thought(
                replies[title].pop(0) | {"summary": f"{title}, as the task asks."}, 30_000
            )
        else:
            approval = FORMULAS if title == titles[1] else APPROVE
            reply = after_some_thought(FLOATS if f"+    {MONEY}" in request.prompt else approval, 9000)
        if hold := holds.get((request.role, title)):
            hold.then = reply
        return hold or reply

    model.script("chair", lambda _: after_some_thought({"tasks": plan}, 14_000))
    model.script("implementer", answer)
    model.script("reviewer", answer)
    return list(holds.values())


def wait_for_the_middle(team, holds):
    for hold in holds:
        hold.wait()
    until(lambda: list(team.statuses().values()).count("done") == 2, "two tasks to land")
