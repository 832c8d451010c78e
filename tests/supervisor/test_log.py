import os
import threading

from roundtable_supervisor.log import Broadcast, Listener


def test_every_listener_gets_each_line_whole_while_it_listens(tmp_path):
    broadcast, heard = Broadcast(tmp_path / "sockets", "seat:a b"), ([], [])
    broadcast.send("too early")
    listeners = [Listener(tmp_path / "sockets", lines.append) for lines in heard]
    for text in ("two\nlines", "", "é" * 10_000, "half a character: \ud800"):
        broadcast.send(text)
    for listener in listeners:
        listener.close()

    assert not broadcast.has_listeners()
    for lines in heard:
        assert [line.text[:9] for line in lines] == ["two lines", "", "é" * 9, "half a ch"]
        assert {line.source for line in lines} == {"seat:a b"}


def test_a_listener_that_does_not_read_holds_up_nobody(tmp_path):
    may_read, heard = threading.Event(), []
    listener = Listener(tmp_path / "sockets", lambda line: may_read.wait() and heard.append(line))
    for _ in range(1000):
        Broadcast(tmp_path / "sockets", "a").send("x" * 4000)
    may_read.set()
    listener.close()
    assert 0 < len(heard) < 1000


def test_the_pipe_of_a_killed_listener_is_removed(tmp_path):
    (tmp_path / "sockets.log").mkdir()
    os.mkfifo(tmp_path / "sockets.log/left")
    (broadcast := Broadcast(tmp_path / "sockets", "a")).send("anyone?")
    assert not broadcast.has_listeners()
