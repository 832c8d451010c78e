"""The vote at the end of a debate: reading the agents' ballots, and counting them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from pydantic import BaseModel

from roundtable.agents.structured import parse_reply, strict_schema
from roundtable.core.errors import InvalidReply
from roundtable.workflows.debate.records import Message

MIN_ANSWERS = 3  # with two, each voter has only one to rank
_RANKING_IN_PROSE = re.compile(
    r"^[^\w\n]*+(?:rank\w*+\W*+)?((?:(?:answer ?)?\d{1,3}\b[ ,>\]]*+)++)\.?[^\S\n]*+$",
    re.IGNORECASE | re.MULTILINE,
)


class Ballot(BaseModel):
    ranking: list[int]  # the answers' numbers, best first
    reason: str = ""


def shown_to(voter: str, candidates: Sequence[str]) -> list[str]:
    """Return the candidates that a voter ranks, in the order in which they are shown.

    The list starts after the voter, so every candidate appears once in every place and a bias for one place
    cancels out.
    """
    at = candidates.index(voter)
    return [*candidates[at + 1 :], *candidates[:at]]


def ballot_schema(answers: int, *, tight: bool) -> dict[str, Any]:
    """Return the JSON Schema of a ballot. `tight` adds limits that only llama.cpp can enforce."""
    schema = strict_schema(Ballot)
    if tight:
        numbers = {"enum": list(range(1, answers + 1))}
        schema["properties"]["ranking"] |= {"items": numbers, "minItems": answers, "maxItems": answers}
        schema["properties"]["reason"]["maxLength"] = 300
    return schema


def read_ballot(text: str, answers: int) -> Ballot:
    """Read a ballot from JSON or, failing that, from a ranking in prose. Raises `InvalidReply`."""
    text = text.strip()
    lines = list(filter(_is_ranking, _RANKING_IN_PROSE.finditer(text)))
    try:
        ballot = parse_reply(text, Ballot)
        lines = [line for line in lines if "ranking" in line[0].lower()]  # others may be part of the JSON
    except InvalidReply:
        if not lines or '"ranking"' in text:  # broken JSON is repaired, not guessed at
            raise
        reason = text[: lines[0].start()] + text[lines[0].end() :]
        ballot = Ballot(ranking=_numbers(lines[0]), reason=reason.strip())
    if not all(_agree(_numbers(line), ballot.ranking) for line in lines):
        raise InvalidReply("the reply has conflicting rankings. Give one, and quote no other")
    if not ballot.ranking or not all(1 <= number <= answers for number in ballot.ranking):
        raise InvalidReply(f"`ranking` must list the numbers from 1 to {answers}, best first")
    return Ballot(ranking=list(dict.fromkeys(ballot.ranking)), reason=ballot.reason)


def _numbers(line: re.Match[str]) -> list[int]:
    return list(map(int, re.findall(r"\d+", line[1])))


def _agree(one: list[int], other: list[int]) -> bool:
    """Return whether two rankings are the same, as far as the shorter one goes."""
    return all(ours == theirs for ours, theirs in zip(one, other, strict=False))


def _is_ranking(line: re.Match[str]) -> bool:
    """Return whether a line of numbers is a ranking.

    A single number amid other text is taken for a heading or a list marker.
    """
    is_alone = line[0] == line.string
    return is_alone or "rank" in line[0].lower() or len(_numbers(line)) > 1


@dataclass(frozen=True)
class Standing:
    """How one agent was ranked by the others."""

    agent: str
    mean_rank: Fraction  # a mean, because a voter who fails leaves the others with one ballot fewer
    firsts: int
    ballots: int


@dataclass(frozen=True)
class Tally:
    """The result of a vote."""

    standings: list[Standing]  # best first
    ballots: list[Message]

    @property
    def leaders(self) -> list[str]:
        return [each.agent for each in self.standings if each.mean_rank == self.standings[0].mean_rank]

    @property
    def dissent(self) -> list[Message]:
        """The ballots that could have put the winner first and did not. In a tie, all of them."""
        if len(self.leaders) > 1:
            return self.ballots
        return [ballot for ballot in self.ballots if self.leaders[0] not in (ballot.agent, ballot.ranking[0])]


def tally(candidates: Sequence[str], ballots: Sequence[Message]) -> Tally:
    standings = []
    for candidate in candidates:
        ranks = [
            _rank(candidate, ballot, len(candidates) - 1) for ballot in ballots if ballot.agent != candidate
        ]
        if ranks:
            standings.append(
                Standing(candidate, Fraction(sum(ranks), len(ranks)), ranks.count(Fraction(1)), len(ranks))
            )
    return Tally(sorted(standings, key=lambda standing: standing.mean_rank), list(ballots))


def _rank(candidate: str, ballot: Message, shown: int) -> Fraction:
    """Return a candidate's place on a ballot. Those that the ballot leaves out share its last places."""
    if candidate in ballot.ranking:
        return Fraction(ballot.ranking.index(candidate) + 1)
    return Fraction(len(ballot.ranking) + 1 + shown, 2)
