"""Three stages for a target, each in a process of its own, since the caps are a process's.

`guided`: atheris grows a corpus of small inputs by the branches that they reach.
`odd`: one value of a real input is swapped for one of another type or size.
`stretched`: a piece of an input is repeated, which finds work that grows faster than its input.
"""

import itertools
import json
import os
import random
import re
import resource
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from pathlib import Path
from typing import NamedTuple

from tests.fuzz.mutations import stretcher, with_an_odd_value

REPOSITORY = Path(__file__).parents[2]
STAGES = ("guided", "odd", "stretched")
CPU_SECONDS, MEMORY_BYTES = 2, 2**30  # for one input
GUIDED_BYTES, STRETCHED_BYTES = 12_000, (2_000, 8_000, 32_000, 128_000)
SAMPLE_CASES = 25
# The files whose branches guide each target. Instrumenting every module would take longer than a short run.
WATCHED = {
    "wire": "wire",
    "requests": "gateway/jsonl tools/arguments tools/declaration",
    "project": "config/* core/text",
    "config": "config/* core/text core/globs",
    "resources": "table/res* core/globs core/paths",
    "patches": "patches/*",
    "git": "patches/diffs patches/hunks",
    "replies": "agents/structured **/replies workflows/debate/voting",
    "streams": "providers/cli/* providers/process providers/stream",
    "acp": "providers/acp/* providers/stream",
    "resets": "providers/failures",
    "proxy": "sandbox/proxy sandbox/hosts",
    "frames": "sandbox/multiplexer sandbox/relay_client",
    "contexts": "sandbox/discovery",
    "hosts": "sandbox/hosts config/schema",
    "check_logs": "client/pull_requests/check_logs",
    "web": "web/server web/markdown",
    "posts": "forges/posts",
    "remotes": "forges/origin",
    "junit": "checks/suite checks/runners/*",
    "runners": "checks/failure_causes checks/runners/*",
    "test_code": "checks/test_code/**/*",
    "detection": "doctor/detection/* core/jsonc",
    "plans": "workflows/*/plan_text workflows/team/replies",
}


class Outcome(NamedTuple):
    cases: list[int]  # for each stage
    faults: list[str]


def fuzz(name, seconds, seed, kept):
    """Fuzz one target in every stage. The first input for each kind of fault is saved in `kept`."""
    with tempfile.TemporaryDirectory(prefix="roundtable-fuzz-") as folder:
        return _total(_apart(stage, [name], seconds / len(STAGES), seed, folder, kept) for stage in STAGES)


def sample(names, seed, folder, kept):
    """Try a fixed number of odd inputs on each target, so that they are the same on every machine."""
    return _total([_apart("sample", names, 600, seed, folder, kept)])


def replay(inputs, folder):
    """Try the given inputs, which are listed by target."""
    for name, cases in inputs.items():
        for number, data in enumerate(cases):
            (folder / f"given-{name}-{number}").write_bytes(_as_bytes(data))
    return _total([_apart("replay", list(inputs), 600, 0, folder, folder)])


def _as_bytes(data):
    return data.encode() if isinstance(data, str) else data


def _apart(stage, names, seconds, seed, folder, kept):
    done = subprocess.run(
        [sys.executable, "-m", __name__, stage, str(seconds), str(seed), folder, kept, *names],
        cwd=REPOSITORY,
        env={"PATH": os.defpath, "HOME": folder, "TMPDIR": folder, "PYTHONHASHSEED": "0"},
        capture_output=True,
    )
    if done.returncode:
        (Path(kept) / f"{names[0]}-{stage}.log").write_bytes(done.stderr)
        return [(0, [f"it died: {done.stderr[-1500:].decode(errors='replace')}"])]
    return [json.loads(line) for line in done.stdout.splitlines()]


def _total(reports):
    counts, faults = zip(*itertools.chain(*reports), strict=True)
    return Outcome(list(counts), list(itertools.chain(*faults)))


class TooSlow(BaseException):
    """No `except Exception` may swallow it."""


class Trials:
    def __init__(self, check, seconds, prefix):
        self._check, self._prefix, self._end = check, prefix, time.monotonic() + seconds
        self._count, self._faults = 0, {}
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
        signal.signal(signal.SIGPROF, self._interrupt)  # CPU time, which a busy machine does not stretch

    def run(self, data):
        self._count += 1
        try:
            signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
            self._check(data)
        except (Exception, TooSlow) as error:
            signal.setitimer(signal.ITIMER_PROF, 0)
            self._note(error, data)
        signal.setitimer(signal.ITIMER_PROF, 0)
        if time.monotonic() > self._end:
            self.report()
            os._exit(0)  # libFuzzer never returns

    def report(self):
        print(json.dumps([self._count, list(self._faults.values())]), flush=True)

    def _interrupt(self, *_):
        raise TooSlow(f"over {CPU_SECONDS} s")

    def _note(self, error, data):
        frames = traceback.extract_tb(error.__traceback__)
        product = re.escape(str(REPOSITORY)) + r"/(roundtable|supervisor)/"
        last = ([each for each in frames if re.match(product, each.filename)] or frames)[-1]
        kind = f"{type(error).__name__} at {Path(last.filename).name}:{last.lineno}"
        if kind not in self._faults:
            (file := Path(f"{self._prefix}-{len(self._faults)}")).write_bytes(data)
            self._faults[kind] = f"{kind}: {ascii(str(error))[:200]} ({file})"


def _modules(patterns):
    return [
        ".".join(file.relative_to(package.parent).with_suffix("").parts)
        for package in (REPOSITORY / "roundtable", REPOSITORY / "supervisor/roundtable_supervisor")
        for pattern in patterns.split()
        for file in package.glob(f"{pattern}.py")
    ]


def _guide(make, corpus, seed, watched):
    import atheris

    def mutate(data, most, seed):
        chance = random.Random(seed)
        return with_an_odd_value(data, chance)[:most] if chance.random() < 0.3 else atheris.Mutate(data, most)

    with atheris.instrument_imports(include=_modules(watched), enable_loader_override=False):
        trials, seeds = make()
    for number, data in enumerate(seeds):
        (corpus / f"seed-{number}").write_bytes(data)
    flags = [f"-seed={seed}", f"-max_len={GUIDED_BYTES}", "-len_control=0", f"-artifact_prefix={corpus}/"]
    atheris.Setup([sys.argv[0], *flags, str(corpus)], trials.run, custom_mutator=mutate)
    atheris.Fuzz()


def _try_all(trials, inputs):
    for data in inputs:
        trials.run(data)
    trials.report()


def _stretch(trials, seeds, corpus, chance):
    """Large inputs are slow to try, so most grow only while four times the size takes six times as long."""
    grown = [file.read_bytes() for file in sorted(corpus.iterdir())] or seeds
    while True:
        stretched = stretcher(chance.choice(chance.choice((seeds, grown))), chance)
        goes_all_the_way, before = chance.random() < 0.03, 0
        for size in STRETCHED_BYTES:
            began = time.process_time()
            trials.run(stretched(size))
            took = time.process_time() - began
            if took > CPU_SECONDS or (took < 6 * before and not goes_all_the_way):
                break
            before = took


def _run_stage(stage, seconds, seed, folder, kept, name):
    corpus, place = Path(folder, "corpus"), Path(folder, f"{name}-{stage}").resolve()
    corpus.mkdir(exist_ok=True)
    place.mkdir()

    def make():
        from tests.fuzz.targets import TARGETS  # only now, so that atheris sees the product being imported

        seeds, check = TARGETS[name](place)
        return Trials(check, float(seconds), f"{kept}/{name}-{stage}"), list(map(_as_bytes, seeds))

    if stage == "guided":
        _guide(make, corpus, int(seed), WATCHED[name])
    elif stage == "stretched":
        _stretch(*make(), corpus, random.Random(seed))
    elif stage == "replay":
        _try_all(make()[0], (file.read_bytes() for file in sorted(Path(folder).glob(f"given-{name}-*"))))
    else:
        (trials, seeds), chance = make(), random.Random(seed)
        cases = range(SAMPLE_CASES) if stage == "sample" else itertools.count()
        _try_all(trials, (with_an_odd_value(chance.choice(seeds), chance) for _ in cases))


if __name__ == "__main__":
    for target in sys.argv[6:]:
        _run_stage(*sys.argv[1:6], target)
