"""A team's implementers and its merge queue share one set-up."""

from tests.support.sandboxes import offer_bwrap
from tests.support.team import task

SET_UP = "mkdir node_modules && head -c 12 /dev/urandom | sed -n l > node_modules/id && pwd > node_modules/at"
# It records the set-up that it was given, and then spoils it.
IMPLEMENT = (
    'name=$(sed -n \'s/^# Your task: //p\'); test "$(cat node_modules/at)" = "$PWD" || exit 1;'
    " cp node_modules/id $name.txt; echo spoiled > node_modules/id; echo Done."
)


def test_seats_and_the_gate_share_a_set_up_that_no_seat_can_alter(team):
    offer_bwrap(team)
    same_as_the_gates = (
        "for each in *.txt; do test ! -e $each || grep -qFf node_modules/id $each || exit 1; done"
    )
    team.config |= {
        "sandbox": {"kind": "bubblewrap"},
        "land": "branch",
        "setup_command": SET_UP,
        "test_command": f"! grep -q spoiled node_modules/id && {same_as_the_gates}",
    }
    team.seat_program("implementers", "sh", "-c", IMPLEMENT, count=2)
    names = ["one", "two", "three"]
    team.plan(*(task(name, f"file:{name}.txt") for name in names))
    branch = team.go()["branch"]
    assert len({team.git("show", f"{branch}:{name}.txt") for name in names}) == 1
    assert not list(team.root.rglob("*.shared"))
