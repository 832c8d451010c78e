def test_internal_events_are_not_shown_and_do_not_end_a_wait(served):
    register = (
        "sessions",
        "register",
        "--id",
        "s1",
        "--agent",
        "ann",
        "--run",
        "r1",
        "--adapter",
        "codex",
        "--cwd",
        ".",
    )
    served.cli(*register)
    after = served.call("table.watch")["next_after_event_id"]
    served.cli("sessions", "heartbeat", "--session", "s1", "--external-session-id", "thread-1")
    assert served.query(f"SELECT type FROM events WHERE id > {after}") == [("store.changed",)]
    assert served.call("table.watch", after_event_id=after, wait_seconds=0.1)["events"] == []
    assert "store.changed" not in served.cli("watch").stdout
