"""The user's certificates, privacy switches, toolchains and time zone, as a sandboxed job sees them."""

SHOW = """cat "$PIP_CERT"; echo "$DO_NOT_TRACK"
if [ -n "$JAVA_HOME" ]; then cat "$JAVA_HOME/release"
cd "$CARGO_HOME" && echo x > new && echo * bin/*; fi"""


def test_seats_and_tests_get_what_works_in_their_sandbox(team, confine):
    sandbox = team.config["sandbox"] = confine(team)
    files = {"ca.pem": "ours\n", "jdk/release": "21\n", "cargo/bin/tool": "", "cargo/credentials.toml": ""}
    team.write(files, under=team.home)
    places = {"PIP_CERT": "ca.pem", "JAVA_HOME": "jdk", "CARGO_HOME": "cargo"}
    team.env |= {name: str(team.home / place) for name, place in places.items()}
    team.env |= {"DO_NOT_TRACK": "1", "TZ": "Asia/Tokyo"}
    team.seat_program("implementers", "sh", "-c", f'({SHOW}) > seen.txt; echo "$TZ" > zone.txt')
    team.config["test_command"] = f'[ ! -e seen.txt ] || [ "$({SHOW})" = "$(cat seen.txt)" ]'
    branch = team.go()["branch"]

    seen = [team.git("show", f"{branch}:{name}") for name in ("seen.txt", "zone.txt")]
    if sandbox["kind"] == "bubblewrap":
        assert seen == ["ours\n1\n21\nbin new bin/tool\n", "Asia/Tokyo\n"]
    else:
        assert seen == ["ours\n1\n", "Asia/Tokyo\n"]
    assert not (team.home / "cargo/new").exists()
