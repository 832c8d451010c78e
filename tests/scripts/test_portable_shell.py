"""Shell code must run on macOS, whose bash is 3.2 and whose tools are BSD's."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]
SCRIPTS = [path for path in (CHECKOUT / "scripts").iterdir() if path.is_file() and not path.suffix]
HOOKS = list((CHECKOUT / "roundtable").rglob("*.sh"))
# They install the slow tiers' tools, and those tiers need Linux.
FOR_LINUX = re.compile(r"install-.+")

# Each pattern has an example, which shows that it still finds something.
NEWER_BASH = {
    r"\b(declare|local|typeset) +-\w*[Aglnu]": "declare -A ages",
    r"\b(mapfile|readarray|coproc|compopt)\b": "mapfile -t lines",
    r"\$\{[\w@*]+(\[[^]]*\])?(,|\^|@[A-Za-z]\})": "${name,,}",
    r"\$\{\w+\[-\d+\]\}|\$\{\w+:\d+:-\d+\}": "${words[-1]}",
    r"&>>|\|&|;;?&": "make |& tee log",
    r"\[\[? +(! +)?-v ": "[[ -v name ]]",
    r"\bwait +-[nfp]": "wait -n",
    r"\bshopt .*\b(globstar|lastpipe|inherit_errexit)": "shopt -s globstar",
    r"(?<!\$)\{\w+\}[<>]": "exec {lock}>file",
    r"\{\w+\.\.\w+\.\.\d+\}": "{1..9..2}",
    r"\$\{?(EPOCHSECONDS|EPOCHREALTIME|BASHPID|SRANDOM)\b|%\(.*\)T": "$EPOCHSECONDS",
    r"\bread +(-\w+ +)*-\w*[iN]": "read -N 1",
}
GNU_ONLY = {
    r"\bsed +(-\w+ +)*-(i|z)": "sed -i s/a/b/ file",
    r"\breadlink +-|\bstat +-c|\bdate +-d|\bgrep +-\w*P|\bxargs +-[rd]|\bfind .*-printf": "readlink -f file",
    r"\b(cp|mv|rm|ln|mkdir|mktemp|head|tail|cut|wc|chmod|touch) +(-\w+ +)*--\w": "rm -rf --one-file-system x",
    r"(^|[|;&(]) *(nproc|timeout|flock|setsid|realpath|tac|sha256sum|md5sum)\b": "jobs=$(nproc)",
    r"/proc/": "cat /proc/cpuinfo",
}


def lines_that_match(path, patterns):
    code = [line for line in path.read_text().splitlines() if not line.lstrip().startswith("#")]
    return [f"{path.name}: {line}" for line in code if any(re.search(each, line) for each in patterns)]


def test_each_pattern_finds_its_example():
    assert all(re.search(pattern, example) for pattern, example in (NEWER_BASH | GNU_ONLY).items())


def test_no_script_needs_a_bash_after_3_2():
    assert SCRIPTS
    assert [line for path in SCRIPTS + HOOKS for line in lines_that_match(path, NEWER_BASH)] == []


def test_no_script_for_any_system_needs_gnu_tools():
    on_the_host = [path for path in HOOKS if path.parent.name != "sandbox"]
    paths = [path for path in SCRIPTS + on_the_host if not FOR_LINUX.fullmatch(path.name)]
    assert [line for path in paths for line in lines_that_match(path, GNU_ONLY)] == []


@pytest.mark.parametrize(("system", "advice"), [("Darwin", True), ("Linux", False)])
def test_with_no_apt_and_an_old_python_install_says_what_to_install(tmp_path, system, advice):
    for name, code in {"uname": f"echo {system}", "python3": "exit 1", "git": ""}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{code}\n")
        (tmp_path / name).chmod(0o755)
    for tool in ("bash", "dirname", "id"):
        (tmp_path / tool).symlink_to(shutil.which(tool))
    command = [CHECKOUT / "scripts/install", "local"]
    done = subprocess.run(command, env={"PATH": str(tmp_path)}, capture_output=True, text=True)
    assert done.returncode == 2
    assert done.stderr.startswith("Install git and Python 3.11")
    assert ("brew install" in done.stderr) == advice
