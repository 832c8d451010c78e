"""The order of a debate's steps. It runs from the top at every start and resume; finished steps are free."""

from roundtable.workflows.debate.records import DebateParams
from roundtable.workflows.debate.steps import DebateSteps


def run_debate(agenda: DebateParams, steps: DebateSteps) -> None:
    """Hold the rounds and the vote. The runner asks the observer afterwards, however this ends."""
    for round in agenda.rounds:
        steps.open_round(round)
        if agenda.blind and round == agenda.first_round:
            steps.ask_all_at_once(round)
        else:
            for agent in agenda.agents:
                steps.ask(agent, round)
        steps.require_an_answer(round)
        if round < agenda.last_round and steps.is_repeating(round):
            break
    if agenda.vote:
        steps.hold_vote()
