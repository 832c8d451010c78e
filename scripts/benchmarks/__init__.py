"""The benchmarks that `scripts/bench` runs. docs/performance.md has the method and the current figures."""
