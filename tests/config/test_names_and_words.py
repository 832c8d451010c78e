"""Fixed words in any case, and the numbering of agents."""

import pytest

from roundtable.config.root_schema import RootConfig, Team


def config_with(spell):
    return RootConfig.model_validate(
        {
            "providers": {
                "Near": {"type": spell("cli"), "cli": spell("claude"), "model": "Big"},
                "far": {"type": spell("api"), "sdk": spell("ollama")},
            },
            "agents": {
                "Ann": {
                    "provider": "Near",
                    "effort": spell("high"),
                    "mode": spell("read"),
                    "on_usage_limit": spell("wait"),
                }
            },
            "sandbox": {"kind": spell("host")},
            "executor": {"kind": spell("local")},
            "debate": {"navigation": spell("none")},
            "test_gate": spell("no_new_failures"),
            "land": spell("branch"),
        }
    )


@pytest.mark.parametrize("spell", [str.upper, str.title])
def test_fixed_words_are_accepted_in_any_case_and_other_values_keep_theirs(spell):
    config = config_with(spell)
    assert config == config_with(str)
    assert config.providers[config.agents["Ann"].provider].model == "Big"


@pytest.mark.parametrize("order", [list, reversed])
@pytest.mark.parametrize("stem", ["reviewer", "critic"])
def test_numbering_skips_a_name_that_is_a_key(stem, order):
    agents = [(f"{stem}-1", {"adapter": "gemini"}), (f"{stem}s", {"adapter": "codex", "count": 2})]
    team = Team.model_validate({"agents": dict(order(agents))})
    providers = {name: member.provider for name, member in team.members.items()}
    assert providers == {f"{stem}-1": "gemini", f"{stem}-2": "codex", f"{stem}-3": "codex"}


@pytest.mark.parametrize("first", ["reviewer-1", "reviewer"])
def test_an_id_is_the_same_agent_in_a_debate_and_in_a_team(first):
    team = Team.model_validate({"agents": {first: {"adapter": "gemini"}, "reviewers": {"adapter": "codex"}}})
    assert team.seats == {"reviewer-1": ("reviewer", first), "reviewer-2": ("reviewer", "reviewers")}
    assert team.members == {first: team.agents[first], "reviewer-2": team.agents["reviewers"]}
