"""Tasks whose work overlaps: lines added to one file, and a task that another has already done."""

import pytest

from tests.support.team import makes, task, title_of


@pytest.mark.parametrize(
    ("land", "count", "start"),
    [
        pytest.param("branch", 5, "# News\n", marks=pytest.mark.long),
        ("branch", 2, "# News\n"),
        pytest.param("branch", 2, "", marks=pytest.mark.long),
        pytest.param("checkout", 2, "# News\r\n", marks=pytest.mark.slow),
    ],
)
def test_tasks_that_each_add_a_line_to_a_union_file_land_at_the_first_try(team, model, land, count, start):
    team.commit({"docs/.gitattributes": "NEWS merge=union\n"} | ({"docs/NEWS": start} if start else {}))
    team.config["land"] = land
    team.seat("implementers", count=count)
    titles = [f"entry{number}" for number in range(count)]
    team.plan(*map(task, titles))
    holds = {title: model.hold(makes(**{"docs/NEWS": f"{start}{title}\n"})) for title in titles}
    model.script("implementer", lambda request: holds[title_of(request)])
    command = team.begin()
    for hold in holds.values():  # so that all start from the same file
        hold.wait()
    for hold in holds.values():
        hold.released.set()
    branch = command.finish(0)["branch"]

    news = team.git("show", f"{branch}:docs/NEWS") if branch else (team.repo / "docs/NEWS").read_text()
    assert sorted(news.splitlines()) == [*start.splitlines(), *titles]
    assert len(team.asked("implementer")) == count
