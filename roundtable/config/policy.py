"""The keys of .roundtable/policy.yaml, which says what a patch needs before it lands."""

from collections.abc import Iterable

from roundtable.config.sections import Count, Globs, PositiveCount, Section
from roundtable.core import globs


class Policy(Section):
    """The landing policy."""

    approvals_required: Count = 1
    tests_required: bool = True
    protect_tests: bool = False
    high_risk_paths: Globs = []
    secrets_allowed_in: Globs = []
    max_batch: PositiveCount = 8

    def high_risk_among(self, paths: Iterable[str]) -> list[str]:
        """Return the high-risk paths. Case is ignored: on macOS and Windows, `.GitHub` is `.github`."""
        return globs.matching(paths, self.high_risk_paths, any_case=True)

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
            max_batch=min(self.max_batch, other.max_batch),
        )


def _covers(patterns: list[str], pattern: str) -> bool:
    """Return whether the patterns are sure to match every path that one pattern matches."""
    is_one_place = "/" in pattern.rstrip("/") and not globs.has_wildcard(pattern)
    return pattern in patterns or (is_one_place and bool(globs.matching([pattern.strip("/")], patterns)))
