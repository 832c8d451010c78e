import argparse
import random
import sys
import tempfile
from pathlib import Path

from tests.fuzz.fuzzing import STAGES, fuzz
from tests.fuzz.targets import TARGETS

parser = argparse.ArgumentParser("scripts/fuzz", description="Feed our parsers mutated input.")
parser.add_argument("--seconds", type=float, default=30, help="for each target")
parser.add_argument("--seed", type=int, default=random.randrange(1, 10**6))
parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"{', '.join(TARGETS)}; by default, all")
args = parser.parse_args()
if unknown := set(args.targets) - set(TARGETS):
    parser.error(f"there is no target {min(unknown)}; use one of: {', '.join(TARGETS)}")

print(f"seed {args.seed}")
kept = Path(tempfile.mkdtemp(prefix="roundtable-faults-"))
for name in args.targets or TARGETS:
    outcome = fuzz(name, args.seconds, args.seed, kept)
    figures = ", ".join(f"{count:,} {stage}" for stage, count in zip(STAGES, outcome.cases, strict=True))
    print(f"{name}: {figures}", *outcome.faults, sep="\n  ", flush=True)
if any(kept.iterdir()):
    sys.exit(1)
kept.rmdir()
