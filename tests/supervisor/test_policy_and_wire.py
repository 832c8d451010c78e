import msgpack
import pytest
from hypothesis import given
from hypothesis import strategies as st

from roundtable_supervisor import wire
from roundtable_supervisor.child import Child
from roundtable_supervisor.spec import ChildSpec

bodies = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.text() | st.binary(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=10,
)


@given(st.text(), st.floats(allow_nan=False), st.text(), bodies)
def test_a_call_survives_the_wire(call_id, deadline, kind, body):
    call = wire.Call(call_id, deadline, kind, body)
    assert wire.decode_call(wire.encode(call)) == call


@given(st.binary() | bodies.map(msgpack.packb))
def test_any_other_bytes_are_a_bad_request(frame):
    with pytest.raises(wire.CallError) as refusal:
        wire.decode_call(frame)
    assert refusal.value.code == "bad_request"


@pytest.mark.parametrize(
    ("restart", "code", "state"),
    [
        ("permanent", 0, "waiting"),
        ("permanent", 1, "waiting"),
        ("transient", 0, "finished"),
        ("transient", -9, "waiting"),
        ("temporary", 0, "finished"),
        ("temporary", 1, "failed"),
    ],
)
def test_restart_classes(restart, code, state):
    child = Child(ChildSpec("a", "m:A", restart=restart), state="running")
    child.exited(code, now=0)
    assert child.state == state


@given(st.lists(st.floats(0, 20), max_size=40))
def test_a_child_fails_exactly_when_its_window_is_full(gaps):
    spec = ChildSpec("a", "m:A", max_restarts=3, window_s=10, backoff_s=1, max_backoff_s=3)
    child, now, restarted_at = Child(spec), 0.0, []
    for gap in gaps:
        now += gap
        child.state = "running"
        recent = sum(now - at < 10 for at in restarted_at)
        assert child.exited(1, now).restart_in_s == [1, 2, 3, None][recent]
        if child.state == "failed":
            break
        restarted_at.append(now)
