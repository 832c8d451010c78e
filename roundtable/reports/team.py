"""The Markdown report of a team's run, and the text of a pull request for its branch."""

from dataclasses import replace

from roundtable.journal.records import Run
from roundtable.reports.templates import REPORTS
from roundtable.views.commits import total_size
from roundtable.views.pauses import run_pauses
from roundtable.views.pull_requests import as_published
from roundtable.views.spend import seat_spends
from roundtable.views.store import Store
from roundtable.views.teams import team_commits, team_view


def markdown(store: Store, run: Run) -> str:
    team = team_view(store, run)
    return REPORTS.text(
        "team.md",
        run=team.run,
        result=team.result,
        verdict=team.verdict,
        plan=team.draft_text,
        commits=team_commits(store, team),
        pauses=run_pauses(store, run),
        seats=seat_spends(store, run.id),
    )


def pull_request(store: Store, run: Run) -> str | None:
    team = team_view(store, run)
    if not team.result.branch:
        return None
    commits = team_commits(store, team)
    goal, *additions = as_published(store, run, [team.run.goal, *team.result.additions])
    return REPORTS.text(
        "team_pull_request.md",
        run=replace(team.run, goal=goal),
        result=replace(team.result, goal=goal, additions=additions),
        verdict=team.verdict,
        commits=commits,
        size=total_size(commits.values()),
    )
