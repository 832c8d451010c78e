"""Which forge a repository is on, and which token may go there. No server is contacted."""

import pytest

from roundtable.config.root import Root
from roundtable.core.errors import ConfigError
from roundtable.forges.errors import NoForge, NoToken
from roundtable.forges.github import api_url
from roundtable.forges.site import Site, find_site
from roundtable.forges.token import find_token

CORP = "https://git.corp.test"


def site_of(tasks, origin=None, *, defaults=None, own=None, cloned=None, probed="gitea"):
    if origin:
        tasks.git("config", "remote.origin.url", origin)
    tasks.defaults["forge"] = defaults
    tasks.save()
    if own or cloned:
        tasks.configure(forge=own or cloned)
    if cloned:
        tasks.commit({})
    return find_site(Root.at(tasks.repo, tasks.env), tasks.env, lambda url: probed)


def program(tasks, name, script):
    (tasks.bin / name).write_text(f"#!/bin/sh\n{script}\n")
    (tasks.bin / name).chmod(0o755)


def test_every_form_of_origin(tasks):
    for origin, kind, url in [
        ("https://github.com/o/r.git", "github", "https://github.com"),
        ("https://me:pass%40word@GitHub.com:443/o/r/", "github", "https://github.com"),
        ("git@github.com:o/r.git", "github", "https://github.com"),
        ("ssh://git@ssh.github.com:443/o/r.git", "github", "https://github.com"),
        ("corp@corp.ghe.com:o/r", "github", "https://corp.ghe.com"),
        ("git://codeberg.org/o/r", "gitea", "https://codeberg.org"),
        ("ssh://git@git.corp.test:2222/o/r.git", "gitea", CORP),
        ("git.corp.test:/srv/git/o/r.git", "gitea", CORP),
        ("http://t0ken@git.corp.test:3000/code/o/r.git", "gitea", "http://git.corp.test:3000/code"),
        ("http://[::1]:3000/o/r", "gitea", "http://[::1]:3000"),
        ("https://github.com.corp.test/o/r", "gitea", "https://github.com.corp.test"),
    ]:
        site = site_of(tasks, origin)
        assert (site.kind, site.url, site.repository) == (kind, url, "o/r"), origin


def test_aliases_are_resolved_but_a_mirror_is_not_the_forge(tasks):
    tasks.git("config", f"url.{CORP}/.insteadOf", "corp:")
    assert site_of(tasks, "corp:o/r").url == CORP
    tasks.git("config", "url.https://mirror.test/gh/.insteadOf", "https://github.com/")
    assert site_of(tasks, "https://github.com/o/r").url == "https://github.com"
    program(tasks, "ssh", '[ "$*" = "-G github-work" ] && echo "hostname github.com"')
    assert site_of(tasks, "git@github-work:o/r").url == "https://github.com"


def test_a_repository_that_is_on_no_forge(tasks):
    for origin, message in [
        (None, "no remote named origin"),
        ("/srv/o/r.git", "origin is a folder"),
        (f"{CORP}/r.git", "OWNER/NAME"),
        (f"{CORP}/o/..", "OWNER/NAME"),
        ("https://me:hunter2@git.corp.test:port/o/r", "cannot be read"),
        (f"{CORP}/o/r", "does not answer as GitHub or Gitea"),
    ]:
        with pytest.raises(NoForge, match=message) as refusal:
            site_of(tasks, origin, probed=None)
        assert "hunter2" not in str(refusal.value)


def test_the_api_s_address():
    urls = ("https://github.com", "https://corp.ghe.com", CORP)
    assert [api_url(Site("github", url, "o/r", ())) for url in urls] == [
        "https://api.github.com",
        "https://api.corp.ghe.com",
        f"{CORP}/api/v3",
    ]


@pytest.mark.parametrize(
    "keys",
    [
        {"url": "https://elsewhere.test"},
        {"url": "http://git.corp.test"},
        {"url": f"{CORP}:8443"},
        {"token_env": "AWS_SECRET_ACCESS_KEY"},
        {"kind": "github", "token_env": "GITHUB_TOKEN"},
        {"repository": "other/private"},
    ],
)
def test_only_the_user_chooses_where_a_token_goes(tasks, keys):
    chosen = site_of(tasks, f"{CORP}/o/r", own=keys)
    with pytest.raises(ConfigError, match=f"tracked by git.* forge.{list(keys)[-1]}"):
        site_of(tasks, cloned=keys)
    assert site_of(tasks, defaults=keys) == chosen  # as the error advises


def test_a_clone_may_describe_its_own_server(tasks):
    tasks.env["PRIVATE"] = "hunter2"
    keys = {"kind": "github", "url": CORP + "/${PRIVATE:-code}/api/v3/"}
    site = site_of(tasks, "git@git.corp.test:o/r", cloned=keys)
    assert (site.kind, site.url) == ("github", f"{CORP}/code")
    assert not {"GH_TOKEN", "GITHUB_TOKEN"} & set(site.token_names)  # those are github.com's


def test_the_user_s_defaults_stay_with_their_own_forge(tasks):
    defaults = {"kind": "gitea", "url": CORP, "token_env": "CORP"}
    assert site_of(tasks, "git@work:o/r", defaults=defaults) == Site("gitea", CORP, "o/r", ("CORP",))
    site = site_of(tasks, "https://github.com/o/r", defaults=defaults)
    assert site == Site("github", "https://github.com", "o/r", ("GH_TOKEN", "GITHUB_TOKEN"))
    site = site_of(tasks, "https://other.test/o/r", defaults=defaults, cloned={"url": "https://other.test"})
    assert (site.url, "CORP" in site.token_names) == ("https://other.test", False)


def test_a_number_or_an_address():
    site = Site("github", "https://github.com", "o/r", ())
    good = ["12", " #12\n", "https://github.com/O/r/pull/12/files?w=1", "https://github.com/o/r/issues/12#x"]
    assert {site.number_in(text) for text in good} == {12}
    for text in ("", "0", "-1", "1e3", "١٢", "9" * 5000, "https://github.com/o/other/issues/12"):
        with pytest.raises(ConfigError, match="is not an issue or a pull request of"):
            site.number_in(text)


def test_the_token_comes_from_its_variable_or_from_gh(tasks):
    site = Site("github", CORP, "o/r", ("FIRST", "SECOND"))
    with pytest.raises(NoToken, match=r"export FIRST, or run `gh auth login --hostname git\.corp\.test`"):
        find_token(site, tasks.env)
    program(tasks, "gh", '[ "$*" = "auth token --hostname git.corp.test" ] && echo "${GH_TOKEN:-stored}"')
    assert find_token(site, tasks.env | {"GH_TOKEN": "for-github.com"}).value == "stored"
    token = find_token(site, tasks.env | {"FIRST": "", "SECOND": " pasted\r\n"})
    assert (token.value, token.source, "pasted" in repr(token)) == ("pasted", "SECOND", False)
    with pytest.raises(ConfigError, match="from FIRST has a space") as refusal:
        find_token(site, {"FIRST": "hunter2\nX-Other: 1"})
    assert "hunter2" not in str(refusal.value)
