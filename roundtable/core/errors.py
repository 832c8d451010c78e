"""The one exception tree. Every message is written for the user: it names the cause and the fix."""


class RoundtableError(Exception):
    """The work failed or was refused."""

    exit_status = 1


class ConfigError(RoundtableError):
    """The command line, the project file or the machine's set-up is wrong."""

    exit_status = 2


class StoreError(RoundtableError):
    """The database cannot be read or written."""


class Refused(RoundtableError):
    """A write would break an invariant. Nothing of it is stored."""


class BadPatch(Refused):
    """A patch cannot be read, or does not apply. Its author can mend that."""


class GitError(RoundtableError):
    """A git command failed."""


class NodeLost(RoundtableError):
    """A job's node or worker has gone. The job can be run again, and its first result will never come."""


class InvalidReply(RoundtableError):
    """A model's reply cannot be used. The message is shown to the model in the repair call."""


class Halted(RoundtableError):
    """A cap stopped the run, which can be resumed."""

    exit_status = 3

    def __init__(self, cap: str, message: str) -> None:
        super().__init__(message)
        self.cap = cap


class SeatFailed(RoundtableError):
    """A seat gave no usable answer, after its retries, its repair and its fallback."""

    def __init__(self, seat: str, step: str, reasons: str) -> None:
        super().__init__(f"the {seat} gave no usable answer at step {step}. {reasons}")
        self.reasons = reasons


class InputChanged(ConfigError):
    """A finished step would now be asked something else, so its answer cannot be reused."""


class Interrupted(RoundtableError):
    """The user stopped the run, which can be resumed."""

    exit_status = 130
