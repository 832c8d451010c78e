"""What the user has added to a team's goal with `roundtable continue TEXT`, and the questions it answers."""

import json
import sqlite3

from pydantic import BaseModel, TypeAdapter

from roundtable.agents.replies import has_question_mark
from roundtable.journal.follow_ups import FollowUp, follow_ups
from roundtable.journal.records import Run, attempts_at
from roundtable.landing.review_commands import answer_question
from roundtable.store.rows import select_rows
from roundtable.workflows.team import assignments
from roundtable.workflows.team.assignments import ATTENTION
from roundtable.workflows.team.step_names import planning_step


class Addition(BaseModel):
    """One text that the user has added. The run's facts keep a list of these."""

    follow_up: int  # its number among the run's follow-ups
    text: str
    questions: list[str] = []  # those that were open when it was given
    is_for_the_chair: bool = True  # or else it answers implementers, and nothing is planned for it


_ADDITIONS = TypeAdapter(list[Addition])


def additions_of(run: Run) -> list[Addition]:
    return _ADDITIONS.validate_python(run.facts.get("additions", []))


def take_up_additions(db: sqlite3.Connection, now: float, run: Run) -> None:
    """Record the user's new texts as additions, and close the questions that they answer.

    This is done as a runner acquires the run, before any blocked task is tried again.
    """
    additions, given = additions_of(run), follow_ups(db, run.id)
    for follow_up in given[additions[-1].follow_up if additions else 0 :]:
        if follow_up.kind != "requirement":
            continue
        of_the_chair = chair_question(db, run.id, given[: follow_up.number - 1])
        of_tasks = [] if of_the_chair else _answer_tasks(db, now, run.id, follow_up.text)
        questions = [of_the_chair] if of_the_chair else of_tasks
        additions.append(
            Addition(
                follow_up=follow_up.number,
                text=follow_up.text,
                questions=questions,
                is_for_the_chair=not of_tasks,
            )
        )
        query = "UPDATE runs SET facts = json_set(facts, '$.additions', json(?)) WHERE id = ?"
        db.execute(query, (json.dumps(_ADDITIONS.dump_python(additions)), run.id))


def last_message(given: list[FollowUp]) -> int:
    """Return the number of the last follow-up that is not an edit, or 0. It names the chair's next step."""
    return max((each.number for each in given if each.kind != "plan_edit"), default=0)


def chair_question(db: sqlite3.Connection, run_id: str, given: list[FollowUp]) -> str:
    """Return what the chair said in place of a plan after these follow-ups, or "" if it said nothing."""
    asked = attempts_at(db, run_id, planning_step("question", last_message(given)))
    return next((step.result["text"] for step in asked if step.result), "")


def _answer_tasks(db: sqlite3.Connection, now: float, run_id: str, answer: str) -> list[str]:
    """Close the questions that block the run's tasks, and return them. A patch's approval stays open."""
    questions = []
    for each in assignments.for_run(db, run_id):
        if each.task["status"] != "blocked":
            continue
        for request in select_rows(db, "approvals", {"task_id": each.id, "status": "requested"}):
            if not request["proposal_id"]:
                answer_question(db, now, request["id"], answer)
                questions.append(f"{request['requested_by'] or 'An agent'} asks: {request['subject']}")
        asked = [item for item in each.attention if item.code == "question" and has_question_mark(item.text)]
        questions += [item.text for item in asked]
        left = ATTENTION.dump_json([item for item in each.attention if item not in asked]).decode()
        db.execute("UPDATE assignments SET attention = ? WHERE task_id = ?", (left, each.id))
    return list(dict.fromkeys(questions))
