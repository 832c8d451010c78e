from roundtable.agents.client import AgentClient
from roundtable.agents.question import Prompt, Question
from roundtable.workflows.base.runner import Ending, Runner
from tests.workflows.poll.spec import PollSpec


class PollRunner(Runner[PollSpec]):
    spec_type = PollSpec

    def initial_facts(self):
        return {"goal": self.spec.question}

    def work(self):
        client, answers = AgentClient(self.journal), {}
        for seat, templates in self.spec.templates.items():
            question = Question(f"ask-{seat}", seat, templates, self._prompt)
            answers[seat] = client.ask(question, lambda answer: answer.text)
        return Ending(facts=self.initial_facts() | {"answers": answers})

    def _prompt(self, template):
        return Prompt(
            [f"Answer in one word: {self.spec.question}"], settings={"the question": self.spec.question}
        )


RUNNER = PollRunner
