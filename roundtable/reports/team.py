"""The Markdown report of a team's run, and the text of a pull request for its branch."""

from roundtable.core.files import write_atomically
from roundtable.journal.records import Run
from roundtable.reports.templates import REPORTS
from roundtable.views.spend import seat_spends
from roundtable.views.store import Store
from roundtable.views.teams import TeamView, team_view


def markdown(store: Store, run: Run) -> str:
    return _report(store, team_view(store, run))


def write_files(store: Store, run: Run) -> None:
    """Write report.md and, while a commit is on the run's branch, pull-request.md."""
    team = team_view(store, run)
    files, result = {store.folder.report(run.id): _report(store, team)}, team.result
    if result.branch:
        files[result.pull_request_file] = REPORTS.text("pull_request.md", run=team.run, result=result)
    write_atomically(files)
    if not result.branch:  # every landing has been rolled back, so an earlier file would be wrong
        result.pull_request_file.unlink(missing_ok=True)


def _report(store: Store, team: TeamView) -> str:
    return REPORTS.text("team.md", run=team.run, result=team.result, seats=seat_spends(store, team.run.id))
