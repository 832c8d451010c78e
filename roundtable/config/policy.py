"""The keys of .roundtable/policy.yaml, which says what a patch needs before it lands."""

from collections.abc import Iterable
from typing import Annotated

from pydantic import AfterValidator

from roundtable.config.sections import Count, Section, invalid
from roundtable.core import globs
from roundtable.core.errors import ConfigError


def _valid_glob(text: str) -> str:
    try:
        globs.parse(text)
    except ConfigError as error:
        raise invalid(str(error)) from None
    return text


Globs = list[Annotated[str, AfterValidator(_valid_glob)]]


class Policy(Section):
    """The landing policy."""

    approvals_required: Count = 1
    tests_required: bool = True
    protect_tests: bool = False
    high_risk_paths: Globs = []
    secrets_allowed_in: Globs = []

    def tightened_by(self, other: "Policy") -> "Policy":
        """Return a policy that has, for each key, the stricter of the two values."""
        ours, theirs = self.secrets_allowed_in, other.secrets_allowed_in
        allowed_by_both = [
            each for each in dict.fromkeys(ours + theirs) if _covers(ours, each) and _covers(theirs, each)
        ]
        return Policy(
            approvals_required=max(self.approvals_required, other.approvals_required),
            tests_required=self.tests_required or other.tests_required,
            protect_tests=self.protect_tests or other.protect_tests,
            high_risk_paths=list(dict.fromkeys(self.high_risk_paths + other.high_risk_paths)),
            secrets_allowed_in=allowed_by_both,
        )


def _covers(patterns: list[str], pattern: str) -> bool:
    """Return whether the patterns are sure to match every path that one pattern matches."""
    is_one_place = "/" in pattern.rstrip("/") and not globs.has_wildcard(pattern)
    return pattern in patterns or (is_one_place and bool(matching_paths([pattern.strip("/")], patterns)))


def matching_paths(paths: Iterable[str], patterns: list[str]) -> list[str]:
    """Return the paths that match any of the patterns.

    As in .gitignore, a folder matches everything in it, and a name with no slash matches at any depth.
    """
    expanded = [
        f"{'' if '/' in each.rstrip('/') else '**/'}{each.removeprefix('./').strip('/')}/**"
        if each.strip("/") not in ("", ".")
        else "**"
        for each in patterns
    ]
    parsed = [pattern for each in expanded for pattern in globs.parse(each)]
    return [
        path for path in paths if any(globs.intersect(each, globs.literal_pattern(path)) for each in parsed)
    ]
