import socket

from roundtable.gateway.jsonl import _has_hung_up


def test_a_client_that_has_only_ended_its_input_has_not_hung_up():
    ours, client = socket.socketpair()
    with ours:
        with client:
            client.shutdown(socket.SHUT_WR)
            assert not _has_hung_up(ours.fileno())
        assert _has_hung_up(ours.fileno())
