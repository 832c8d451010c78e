"""Loop detection, voting and compaction, as pure functions."""

import hashlib
from fractions import Fraction
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from roundtable.core.errors import InvalidReply
from roundtable.workflows.debate.compaction import Entry, fit, size
from roundtable.workflows.debate.loops import only_repeats, similarity
from roundtable.workflows.debate.records import Message
from roundtable.workflows.debate.voting import read_ballot, shown_to, tally

USUAL_THRESHOLD = 0.85
ENGLISH = "I still think that a queue in Postgres is enough, since we have one already and the load is small."
CHINESE = (
    "我仍然认为使用数据库作为队列就足够了因为我们已经有一个而且负载很小没有必要再引入新的系统来增加运维成本"
)
THAI = "ฉันยังคิดว่าคิวในฐานข้อมูลเพียงพอแล้วเพราะเรามีอยู่แล้วและโหลดก็น้อยมากไม่จำเป็นต้องเพิ่มระบบใหม่"


def unbroken(seed):
    return "".join(hashlib.sha256(f"{seed}{at}".encode()).hexdigest() for at in range(60))


@given(st.text(), st.text())
def test_similarity_is_a_symmetric_share_and_whole_for_the_same_text(one, other):
    assert 0 <= similarity(one, other) == similarity(other, one) <= similarity(one, one) == 1


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (ENGLISH, f"**{ENGLISH.upper()}**\n"),
        (ENGLISH, f"Again: {ENGLISH}"),
        (CHINESE, f"总之{CHINESE}。"),
        (THAI, f"{THAI}ครับ"),
        pytest.param(ENGLISH.replace(" ", ""), "So" + ENGLISH.replace(" ", ""), id="lost spaces"),
        ("Agreed.", "agreed!"),
        ("👍", "👍"),
    ],
)
def test_a_turn_that_is_said_again_repeats(one, other):
    assert similarity(one, other) > USUAL_THRESHOLD


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (ENGLISH, " ".join(reversed(ENGLISH.split()))),
        (CHINESE, "我不同意数据库队列在高峰期会成为瓶颈我们应该现在就换成专门的消息系统"),
        (unbroken(1), unbroken(2)),
        ("Yes", "No"),
        ("👍", "👎"),
    ],
    ids=["reordered", "chinese", "long and unspaced", "one word", "no word"],
)
def test_another_turn_does_not_repeat(one, other):
    assert similarity(one, other) < 0.5


def test_a_round_repeats_only_if_every_turn_in_it_does():
    assert only_repeats([ENGLISH, CHINESE], [CHINESE, ENGLISH], USUAL_THRESHOLD)
    assert not only_repeats([ENGLISH, CHINESE], [ENGLISH, THAI], USUAL_THRESHOLD)
    assert not only_repeats([], [ENGLISH, ENGLISH], USUAL_THRESHOLD)


@given(st.lists(st.text(), min_size=1, max_size=3))
def test_a_threshold_of_one_turns_detection_off(turns):
    assert only_repeats(turns, turns, 0.99)
    assert not only_repeats(turns, turns, 1)


def ballot(voter, ranking):
    return Message(key=voter, kind="ballot", round=1, agent=voter, text="", ranking=list(ranking))


@st.composite
def elections(draw):
    names = list("abcdefg"[: draw(st.integers(3, 7))])
    ballots = []
    for voter in draw(st.lists(st.sampled_from(names), min_size=1, unique=True)):
        order = draw(st.permutations(shown_to(voter, names)))
        ballots.append(ballot(voter, order[: draw(st.integers(1, len(order)))]))
    return names, ballots


@given(st.integers(3, 9), st.data())
def test_any_bias_for_a_place_that_all_voters_share_is_a_tie(count, data):
    names = list("abcdefghi"[:count])
    places = data.draw(st.lists(st.integers(0, count - 2), min_size=1, unique=True))
    ballots = [ballot(voter, [shown_to(voter, names)[place] for place in places]) for voter in names]
    assert tally(names, ballots).leaders == names
    assert all(sorted([voter, *shown_to(voter, names)]) == names for voter in names)


@given(elections())
def test_a_tally_hands_out_every_place_once_whatever_the_order_of_ballots(election):
    names, ballots = election
    standings = tally(names, ballots).standings
    assert sum(each.mean_rank * each.ballots for each in standings) == len(ballots) * sum(range(len(names)))
    assert sum(each.firsts for each in standings) == len(ballots)
    assert standings == tally(names, ballots[::-1]).standings


def test_dissent_is_the_ballots_that_passed_over_the_winner():
    result = tally("abcd", [ballot("a", "bcd"), ballot("b", "acd"), ballot("c", "abd"), ballot("d", "cab")])
    assert (result.leaders, result.standings[0].mean_rank) == (["a"], Fraction(4, 3))
    assert [each.agent for each in result.dissent] == ["d"]


@pytest.mark.parametrize(
    ("text", "ranking"),
    [
        ('{"ranking": [2, 1, 3], "reason": "x"}', [2, 1, 3]),
        ('Well.\n```json\n{"ranking": ["3", "1"]}\n```', [3, 1]),
        ('{"ranking": [2, 2, 1]}', [2, 1]),
        ("Ranking: 3, 1, 2\nIt is the plainest.", [3, 1, 2]),
        ("Answer 2 > Answer 1 > Answer 3", [2, 1, 3]),
        ("Answer 2", [2]),
        ("## Answer 1\nWeak.\n## Answer 2\nGood.\n\nRanking: 2, 3, 1", [2, 3, 1]),
    ],
)
def test_ballots_as_models_write_them(text, ranking):
    assert read_ballot(text, 3).ranking == ranking


@pytest.mark.parametrize(
    "text",
    [
        "",
        "I like all 3 of them.",
        '{"ranking": []}',
        '{"ranking": [0, 1]}',
        '{"ranking": [4]}',
        "1.\nThe second answer is best.\n2.\nThen the third.",
        '{"ranking": [\n1,\n2,\n',
    ],
)
def test_no_ballot_is_made_up(text):
    with pytest.raises(InvalidReply):
        read_ballot(text, 3)


@st.composite
def histories(draw):
    shapes = st.tuples(st.sampled_from(["word ", "语", "🙂"]), st.integers(0, 1500), st.integers(0, 9))
    return [
        Entry(f"<{at}>", [unit * length], f"</{at}>", essential=die == 0)
        for at, (unit, length, die) in enumerate(draw(st.lists(shapes, max_size=25)))
    ]


@given(histories(), st.integers(-100, 40_000))
def test_a_fitted_history_keeps_to_its_size_and_says_what_was_cut(entries, room):
    fitted = fit(entries, room)
    text, essential = "".join(fitted.parts), [entry for entry in entries if entry.essential]
    assert size(fitted.parts) <= max(room, sum(entry.size for entry in essential) + 60)
    assert all("".join(entry.parts) in text for entry in essential)
    shown = [entry for entry in entries if entry.opening in text]
    assert shown == sorted(shown, key=lambda entry: text.index(entry.opening))
    assert fitted.left_out == len(entries) - len(shown)
    assert fitted.shortened == sum("".join(entry.parts) not in text for entry in shown)
    assert (fitted.notice is None) == (fitted.parts == [part for entry in entries for part in entry.parts])


def test_the_newest_messages_stay_whole_and_the_oldest_go_first():
    entries = [Entry(f"<{at}>", ["word " * 200], f"</{at}>") for at in range(20)]
    fitted = fit(entries, 5000)
    text = "".join(fitted.parts)
    assert text.startswith("[14 earlier remarks left out")
    assert text.endswith("".join(part for entry in entries[-3:] for part in entry.parts))
    assert fitted.notice.endswith("3 remarks shortened and 14 remarks left out")


@given(st.lists(st.integers(100, 700), min_size=100, max_size=100))
def test_a_compacted_history_grows_at_its_end_for_many_turns_between_compactions(lengths):
    entries = [Entry(f"<{at}>", ["x" * length], f"</{at}>", at == 0) for at, length in enumerate(lengths)]
    histories = [fit(entries[:count], 15_000).blocks for count in range(1, 101)]
    shifts = [at for at in range(1, 100) if histories[at][:-1] != histories[at - 1]]
    assert all(later - earlier >= 6 for earlier, later in pairwise(shifts))
    assert all(blocks[0] == entries[0].parts for blocks in histories)
