"""A table run's board, and the page of each task."""

from starlette.responses import Response

from roundtable.core.errors import Refused
from roundtable.views.boards import board_of
from roundtable.views.evidence import evidence_of_task
from roundtable.views.paging import Window
from roundtable.views.verdicts import AttentionView, evidence_in_words, tests_in_words
from roundtable.web.routing import RunVisit, run_page

TASKS_ON_A_PAGE = 100


@run_page("/tasks", tab="Tasks", order=15, when=lambda visit: visit.run.is_at_a_table)
def tasks(visit: RunVisit) -> Response:
    board, status = board_of(visit.store, visit.run), visit.query.get("status", "")
    cards = [card for card in board.cards.values() if status in ("", card.task.status)]
    window = Window.ending_at(visit.number("to"), len(cards), TASKS_ON_A_PAGE)
    return visit.render(
        "tasks.html", board=board, status=status, window=window, cards=cards[window.start : window.stop]
    )


@run_page("/tasks/{task}")
def task(visit: RunVisit) -> Response:
    board = board_of(visit.store, visit.run)
    if not (card := board.cards.get(visit.params["task"])):
        raise Refused(f"run {visit.run.id} has no task {visit.params['task']}", code="not_found")
    evidence = evidence_of_task(visit.store, visit.run, card.task.id)
    result = evidence.task
    return visit.render(
        "task.html",
        board=board,
        card=card,
        evidence=evidence,
        task=result,
        shown=evidence_in_words(result.evidence) if result.evidence else "",
        tests=", ".join(
            filter(None, [tests_in_words(result.tests, result.tests_before), result.batch_in_words])
        ),
        attention=list(map(AttentionView.of, result.attention)),
    )
