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
    """The landing policy. It is read again for each landing."""

    approvals_required: Count = 1
    tests_required: bool = True
    protect_tests: bool = False
    high_risk_paths: Globs = []
    secrets_allowed_in: Globs = []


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
