"""Debates on LangGraph, with every step made durable. Each line of input is a number of rounds."""

import sys
import uuid
from collections.abc import Callable

from langchain_core.messages import HumanMessage, SystemMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, MessagesState, StateGraph

url, topic, *agents = sys.argv[1:]
model = ChatOpenAI(model="instant", base_url=url)


class Debate(MessagesState):
    """The graph's state: the messages so far, and the number of turns to hold."""

    turns: int


def speaker(name: str) -> Callable[[Debate], dict[str, object]]:
    persona = SystemMessage(f"You are {name}, in a roundtable debate.")
    return lambda debate: {"messages": [model.invoke([persona, *debate["messages"]])]}


def after_a_round(debate: Debate) -> str:
    return "observer" if len(debate["messages"]) > debate["turns"] else agents[0]


graph = StateGraph(Debate)
for name in (*agents, "observer"):
    graph.add_node(name, speaker(name))
for earlier, later in zip([START, *agents], agents, strict=False):
    graph.add_edge(earlier, later)
graph.add_conditional_edges(agents[-1], after_a_round)
graph.add_edge("observer", END)

with SqliteSaver.from_conn_string("checkpoints.db") as checkpointer:
    debates = graph.compile(checkpointer=checkpointer)
    for rounds in sys.stdin:
        opening = {"messages": [HumanMessage(topic)], "turns": int(rounds) * len(agents)}
        config = {"configurable": {"thread_id": uuid.uuid4().hex}, "recursion_limit": 1000}
        print(debates.invoke(opening, config, durability="sync")["messages"][-1].content, flush=True)
