"""The order of a debate's steps.

It runs from the top at every start and resume, and finished steps are not repeated.
"""

from roundtable.workflows.debate.records import DebateParams
from roundtable.workflows.debate.steps import DebateSteps


def run_debate(params: DebateParams, steps: DebateSteps) -> None:
    """Hold the rounds and the vote. The runner asks the observer afterwards, however this ends."""
    for round in params.rounds:
        steps.open_round(round)
        if params.blind and round == params.first_round:
            steps.ask_all_at_once(round)
        else:
            for agent in params.agents:
                steps.ask(agent, round)
        steps.require_an_answer(round)
        if round < params.last_round and steps.is_repeating(round):
            break
    if params.vote:
        steps.hold_vote()
    steps.require_within_budget()
