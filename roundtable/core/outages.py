"""Decides whether a failure is the environment's, which would fail every task alike, or one task's own."""

from dataclasses import dataclass
from typing import cast, get_args

from roundtable.core.codes import MachineOutageCode, OutageCode
from roundtable.core.disk import disk_error
from roundtable.core.errors import RoundtableError


@dataclass(frozen=True)
class Outage:
    """A failure of the environment. Time or the user mends it, and no change to a task can."""

    code: OutageCode
    text: str  # the cause and the fix, for the user
    subject: str = ""  # the provider, if it is a provider that has failed

    @property
    def is_of_the_machine(self) -> bool:
        """Whether it stops all work, and not only the calls to one provider."""
        return self.code in get_args(MachineOutageCode)

    def is_same_as(self, other: "Outage") -> bool:
        """Return whether both have one cause, however differently it was reported."""
        return (self.code, self.subject) == (other.code, other.subject)


def outage_in(error: BaseException) -> Outage | None:
    """Return the outage that an error reports, or None if the failure is not the environment's."""
    if isinstance(error, RoundtableError) and error.code in get_args(OutageCode):
        return Outage(cast(OutageCode, error.code), str(error))
    if isinstance(error, OSError) and (problem := disk_error(error.errno, error.filename)):
        return outage_in(problem)
    return None
