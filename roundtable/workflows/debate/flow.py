"""A debate, from its first turn to its vote. It starts from the top at every restart."""

from roundtable.workflows.debate.records import DebateParams
from roundtable.workflows.debate.steps import DebateSteps


def run_debate(agenda: DebateParams, floor: DebateSteps) -> None:
    """The observer is not here: it speaks however this ends, even past a cap."""
    for round in agenda.rounds:
        floor.open_round(round)
        if agenda.blind and round == agenda.first_round:
            floor.hear_all_at_once(round)
        else:
            for agent in agenda.agents:
                floor.hear(agent, round)
        floor.require_a_speaker(round)
        if round < agenda.last_round and floor.is_going_in_circles(round):
            break
    if agenda.vote:
        floor.hold_vote()
