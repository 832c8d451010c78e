"""Where a seat, a set-up or a test runs: a container, bubblewrap, or the host."""
