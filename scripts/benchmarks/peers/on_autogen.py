"""Debates on AutoGen, which stores nothing. Each line of input is a number of rounds."""

import asyncio
import sys

from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_ext.models.openai import OpenAIChatCompletionClient

url, topic, *agents = sys.argv[1:]
ABILITIES = dict.fromkeys(("vision", "function_calling", "json_output", "structured_output"), False)
model = OpenAIChatCompletionClient(
    model="instant", base_url=url, model_info=ABILITIES | {"family": "unknown"}
)


def speaker(name: str) -> AssistantAgent:
    return AssistantAgent(name, model, system_message=f"You are {name}, in a roundtable debate.")


async def main() -> None:
    for rounds in sys.stdin:
        team = RoundRobinGroupChat([speaker(name) for name in agents], max_turns=int(rounds) * len(agents))
        debate = await team.run(task=topic)
        summary = await speaker("observer").run(task=debate.messages)
        print(summary.messages[-1].content, flush=True)
    await model.close()


asyncio.run(main())
