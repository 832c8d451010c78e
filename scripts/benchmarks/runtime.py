from scripts.benchmarks.measuring import Row

ROWS: dict[str, Row] = {}
