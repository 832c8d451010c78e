"""A pipeline stores each file as it was kept: through its filter, in its encoding, with its line ends."""

import codecs
import shutil
from pathlib import Path

import pytest

from roundtable.workspace import missing_filters
from roundtable.workspace.git import Git
from tests.support.filters import (
    NEW_SECRET,
    SECRET,
    assert_no_plain_text,
    git_bytes,
    switched_to,
    use_git_crypt,
    use_lfs,
    use_shell_filter,
)
from tests.support.model import FIXED, writes

FIX = "sed -i 's/a - b/a + b/' calc.py"
RECOLOUR = "sed -i s/red/blue/ vault/a.txt"
LONG = "colour = green\n" * 9000  # LFS reads a file in pieces, and this needs several
REAL = [pytest.param(use, marks=pytest.mark.slow) for use in (use_git_crypt, use_lfs)]


def edits(path, old, new, **files):
    return writes(**{"calc.py": FIXED}, **files) | {"edits": [{"path": path, "old": old, "new": new}]}


def prompt_of(model, role):
    return [request.prompt for request in model.requests if request.role == role][-1]


def lock(project):
    project.git("config", "--remove-section", "filter.hide")
    (project.repo / "vault/a.txt").unlink()
    project.git("checkout", "vault")


def remove_the_program(project):
    (project.bin / "base64").unlink()


@pytest.mark.parametrize("use", [use_shell_filter, *REAL])
def test_a_reply_is_stored_through_the_filter_and_judged_as_plain_text(project, model, use):
    use(project)
    project.commit({"vault/b.txt": "colour = grey\n", "vault/unnamed.txt": "colour = pink\n"})
    project.set(objective="Change a.txt", test_command="grep -q blue vault/a.txt && grep -q pink vault/un*")
    model.script(
        "engineer", edits("vault/a.txt", "red", "blue", **{"vault/b.txt": LONG, "vault/c.txt": SECRET})
    )
    branch = project.run()["branch"]
    assert "colour = red" in prompt_of(model, "engineer")
    assert ("colour = pink" in prompt_of(model, "engineer")) == (use is use_lfs)
    assert any("-colour = red\n+colour = blue" in request.prompt for request in model.requests)
    assert_no_plain_text(project)
    assert switched_to(project, branch, "vault/a.txt", "vault/b.txt", "vault/c.txt") == [
        NEW_SECRET,
        LONG,
        SECRET,
    ]


@pytest.mark.parametrize(
    ("use", "sandbox"),
    [
        (use_shell_filter, "bubblewrap"),
        pytest.param(use_git_crypt, "host", marks=pytest.mark.slow),
        pytest.param(use_lfs, "host", marks=pytest.mark.slow),
        pytest.param(use_git_crypt, "bubblewrap", marks=pytest.mark.slow),
        pytest.param(use_lfs, "bubblewrap", marks=pytest.mark.long),
    ],
)
def test_a_seat_with_tools_works_on_plain_text(project, use, sandbox):
    use(project)
    project.commit({"vault/b.txt": SECRET})
    project.config["sandbox"] = {"kind": sandbox}
    project.env["PATH"] += ":/usr/bin" * (sandbox != "host")
    project.set(test_command="grep -q blue vault/a.txt && grep -q red vault/b.txt")
    as_stored = "git cat-file blob HEAD:vault/b.txt >vault/b.txt"  # as git without the filter restores it
    project.seat_script("engineer", f"{RECOLOUR}; cp vault/a.txt vault/c.txt; git add vault; {as_stored}")
    branch = project.run()["branch"]
    assert project.changed_on(branch) == ["vault/a.txt", "vault/c.txt"]
    assert_no_plain_text(project)
    assert switched_to(project, branch, "vault/a.txt", "vault/c.txt") == [NEW_SECRET, NEW_SECRET]


@pytest.mark.parametrize(
    ("spoil", "cause"), [(lock, "git has no command for it"), (remove_the_program, "base64: not found")]
)
def test_a_file_whose_filter_does_not_work_is_refused_and_others_are_not(project, model, spoil, cause):
    use_shell_filter(project)
    spoil(project)
    model.script("engineer", writes(**{"vault/new.txt": SECRET}), writes(**{"calc.py": FIXED}))
    assert project.changed_on(project.run()["branch"]) == ["calc.py"]
    assert cause in prompt_of(model, "engineer")
    project.seat_script("engineer", f"{FIX}; echo 'colour = blue' >vault/a.txt")
    result = project.run(expect=1)
    assert "vault/a.txt needs the git filter `hide`" in result.stderr
    assert cause in result.stderr
    (kept,) = project.folder.glob("*/set-aside-refused/*/vault/a.txt")
    assert (kept.read_text(), str(kept.parents[1]) in result.stderr) == ("colour = blue\n", True)
    assert_no_plain_text(project)


@pytest.mark.parametrize("has_tools", [False, True])
def test_a_filter_that_is_not_set_up_and_has_left_no_mark_blocks_nothing(project, model, has_tools):
    project.commit({".gitattributes": "*.py filter=tidy\n*.csv filter=lfs\n", "a.csv": "1,2\n"})
    model.script("engineer", edits("a.csv", "2", "3", **{"b.csv": "4\n", "new.py": "x\n"}))
    if has_tools:
        project.seat_script("engineer", f"{FIX}; echo 1,3 >a.csv; echo 4 >b.csv; echo x >new.py")
    assert project.changed_on(project.run()["branch"]) == ["a.csv", "b.csv", "calc.py", "new.py"]


def test_a_file_keeps_its_encoding_under_a_filter_that_is_not_set_up(project, model):
    project.commit(
        {".gitattributes": "a.txt filter=tidy working-tree-encoding=ISO-8859-1\n", "a.txt": b"caf\xe9 1\n"}
    )
    model.script("engineer", edits("a.txt", "1", "2"))
    assert project.git("show", f"{project.run()['branch']}:a.txt") == "café 2\n"


POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 5\n"


@pytest.mark.parametrize(
    ("name", "stored", "needing"),
    [
        ("lfs", POINTER, ["kept", "new"]),
        ("lfs", "\0", []),
        ("other", "\0GITCRYPT\0", ["kept", "new"]),
        ("other", "a: ENC[AES256_GCM,data:abc]\n", ["kept", "new"]),
        ("other", "word\n", []),
        ("git-crypt-team", "word\n", ["kept", "plain", "new"]),
        ("must", "word\n", ["kept", "plain", "new"]),
    ],
)
def test_the_signs_that_files_need_a_filter_which_is_not_set_up(project, name, stored, needing):
    project.commit({".gitattributes": f"[a-z]* filter={name}\n", "kept": stored, "plain": "a, b\n"})
    project.git("config", "filter.must.required", "true")
    git = Git(project.repo, project.env)
    assert missing_filters.needing(git, "HEAD", name, ["kept", "plain", "new"]) == needing


def test_a_model_is_shown_the_encrypted_files_that_are_asked_for_and_told_of_the_rest(project, model):
    use_shell_filter(project)
    project.git("config", "filter.tabs.clean", "sed 's/    /\t/'")
    project.git("config", "filter.tabs.smudge", "sed 's/\t/    /'")
    rules = "vault/** filter=hide\n*.c filter=tabs\n"
    project.commit({".gitattributes": rules, "spaced.c": "    indented\n", "vault/b.txt": "colour = grey\n"})
    model.script(
        "proposer",
        {
            "summary": "Fix add",
            "steps": ["Read vault/b.txt"],
            "acceptance_criteria": [{"requirement": 1, "text": "x"}],
        },
    )
    project.run()
    assert "Encrypted, and not shown to you: vault/a.txt, vault/b.txt\n" in prompt_of(model, "proposer")
    shown = [text in prompt_of(model, "engineer") for text in ("    indented", "= grey", "= red")]
    assert shown == [True, True, False]


@pytest.mark.slow
def test_a_locked_git_crypt_repository_is_named_as_the_cause(project, model):
    use_git_crypt(project)
    project.git("crypt", "lock")
    model.script("engineer", edits("vault/a.txt", "red", "blue"))
    assert "the repository is locked; run `git-crypt unlock`" in project.run(expect=1).stderr
    assert_no_plain_text(project)


@pytest.mark.slow
def test_git_crypt_works_where_only_a_linked_worktree_is_unlocked(project):
    use_git_crypt(project)
    project.git("worktree", "add", "-q", "--no-checkout", "-b", "side", linked := project.root / "linked")
    shutil.move(project.repo / ".git/git-crypt", project.repo / ".git/worktrees/linked")
    project.git("reset", "-q", "--hard", cwd=linked)
    project.set(repo="linked", test_command="grep -q blue vault/a.txt")
    project.seat_script("engineer", f"{RECOLOUR} && git stash && git stash pop")
    assert project.changed_on(project.run()["branch"]) == ["vault/a.txt"]
    assert_no_plain_text(project)


def test_a_folder_that_is_not_in_git_needs_no_filter(project, model):
    use_shell_filter(project)
    shutil.rmtree(project.repo / ".git")
    project.set(test_command="grep -q blue vault/a.txt")
    model.script("engineer", edits("vault/a.txt", "red", "blue"))
    assert Path(project.run()["workspace"], "vault/a.txt").read_text() == NEW_SECRET


def test_uncommitted_work_that_cannot_be_filtered_is_left_out(project):
    use_shell_filter(project)
    lock(project)
    project.write({"vault/new.txt": SECRET})
    project.set(include_uncommitted=True)
    assert "lacks your uncommitted changes to vault/new.txt" in project.run().stderr
    assert_no_plain_text(project)


@pytest.mark.parametrize(
    "script", ["rm .gitattributes", "sed -i.bak s/red/blue/ vault/a.txt; mv vault/*.bak ."]
)
def test_a_seat_cannot_take_a_file_out_of_its_filter(project, script):
    use_shell_filter(project)
    project.seat_script("engineer", f"{script}; {RECOLOUR}")
    assert "that the git filter `hide` may encrypt, without it" in project.run(expect=1).stderr
    assert_no_plain_text(project)


@pytest.mark.parametrize(
    "reply",
    [
        writes(**{".gitattributes": "", "vault/a.txt": NEW_SECRET}),
        writes(**{"a.txt": SECRET}) | {"delete": ["vault/a.txt"]},
    ],
)
def test_a_reply_cannot_take_a_file_out_of_its_filter(project, model, reply):
    use_shell_filter(project)
    model.script("engineer", reply)
    assert "that the git filter `hide` may encrypt, without it" in project.run(expect=1).stderr
    assert_no_plain_text(project)


def test_a_rewritten_file_keeps_its_encoding_line_ends_and_mode(project, model):
    rules = {
        "wide": "working-tree-encoding=UTF-16",
        "latin": "working-tree-encoding=ISO-8859-1",
        "batch": "text eol=crlf",
        "auto": "text=auto",
        "stamped": "ident",
    }
    forms = {
        "wide": lambda text: text.encode("utf-16"),
        "latin": lambda text: text.encode("latin-1"),
        "marked": lambda text: text.encode("utf-8-sig"),
        "marked-wide": lambda text: codecs.BOM_UTF16_BE + text.replace("\n", "\r\n").encode("utf-16-be"),
        "program": str.encode,
    } | dict.fromkeys(["batch", "auto", "windows"], lambda text: text.replace("\n", "\r\n").encode())
    project.write({"program": ""})
    (project.repo / "program").chmod(0o755)
    project.commit({"auto": forms["auto"]("café\n")})  # from before the attribute, so git keeps its CRLFs
    attributes = "".join(f"{name} {rule}\n" for name, rule in rules.items())
    project.commit({".gitattributes": attributes} | {name: form("café\n") for name, form in forms.items()})
    reply = dict.fromkeys(forms, "thé\n") | {"calc.py": FIXED, "batch": "thé\r\n", "stamped": "$Id: 12ab $\n"}
    model.script("engineer", writes(**reply | {"program": "thé\r\n"}))
    branch = project.run()["branch"]
    assert prompt_of(model, "engineer").count("café\n") == len(forms)
    assert [git_bytes(project, "show", f"{branch}:{name}") for name in ("batch", "stamped")] == [
        "thé\n".encode(),
        b"$Id$\n",
    ]
    project.git("switch", "-q", branch)
    assert {name: (project.repo / name).read_bytes() for name in forms} == {
        name: form("thé\n") for name, form in forms.items()
    }
    assert project.git("ls-tree", branch, "program").startswith("100755")


@pytest.mark.parametrize(
    ("attributes", "cause"),
    [("old.txt working-tree-encoding=ISO-8859-1\n", "cannot be written in it"), ("", "is not in UTF-8")],
)
def test_text_that_a_files_encoding_cannot_hold_is_refused(project, model, attributes, cause):
    project.commit({".gitattributes": attributes, "old.txt": b"caf\xe9 1\n"})
    model.script("engineer", writes(**{"old.txt": "café €\n"}), edits("old.txt", "1", "2"))
    project.git("switch", "-q", project.run()["branch"])
    assert cause in prompt_of(model, "engineer")
    assert (project.repo / "old.txt").read_bytes() == b"caf\xe9 2\n"
