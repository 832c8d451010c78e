"""The tree of Roundtable's exceptions.

Every message is written for the user: it names the cause and the fix.
"""

from roundtable.core.codes import Code


class RoundtableError(Exception):
    """The work failed or was refused. `code` says why to a program, and the message to a person.

    The message is "CAUSE; FIX", or only the cause if no `fix` is given. Give the fix separately for an error
    that `doctor` may report, because it shows the two parts on separate lines.
    """

    exit_status = 1
    code: Code = "failed"

    def __init__(self, cause: str = "", *, fix: str = "", code: Code | None = None) -> None:
        super().__init__(f"{cause}; {fix}" if fix else cause)
        self.cause, self.fix = cause, fix
        self.code = code or self.code


class ConfigError(RoundtableError):
    """The command line, the project file or the machine's set-up is wrong."""

    exit_status = 2
    code: Code = "usage"


class SetUpFailed(ConfigError):
    """The project's `setup_command` failed."""

    code = "set_up_failed"


class StoreError(RoundtableError):
    """The database cannot be read or written."""

    code: Code = "store"


class Bug(RoundtableError):
    """An unexpected exception failed one request. The actor that met it goes on, and reports the crash."""

    code: Code = "bug"

    @classmethod
    def in_request(cls, name: str, error: Exception) -> "Bug":
        """Return the error for the caller of a store command or a tool. Its `__cause__` is `error`."""
        bug = cls(
            f"{name} met a bug in Roundtable ({type(error).__name__})",
            fix="its traceback is in crashes.log. To report it, run `roundtable doctor --bundle bug.json`",
        )
        bug.__cause__ = error
        return bug


class Refused(RoundtableError):
    """A request would break a rule, so nothing of it was done. Its code says which rule."""

    def __init__(self, message: str, *, code: Code) -> None:
        super().__init__(message, code=code)


class BadPatch(Refused):
    """A patch cannot be read, or does not apply. Its author can fix that."""

    def __init__(self, message: str, *, code: Code = "bad_patch") -> None:
        super().__init__(message, code=code)


class GitError(RoundtableError):
    """A git command failed."""

    code = "git"


class FilterError(RoundtableError):
    """A file cannot be stored through the filter or in the encoding that its git attributes name."""

    code = "git_filter"


class NodeLost(RoundtableError):
    """The cluster node or worker that ran a job has gone.

    The job can be run again, because its first result will never arrive.
    """


class InvalidReply(RoundtableError):
    """A model's reply cannot be used. The message is shown to the model in the repair call."""


class Halted(RoundtableError):
    """A budget cap stopped the run, which can be resumed."""

    exit_status = 3
    code = "halted"

    def __init__(self, cap: str, message: str) -> None:
        super().__init__(message)
        self.cap = cap


class SeatFailed(RoundtableError):
    """A seat gave no usable answer, after its retries, its repair and its fallback."""

    def __init__(self, seat: str, step: str, reasons: str) -> None:
        super().__init__(f"the {seat} gave no usable answer at step {step}. {reasons}", code="seat_failed")
        self.reasons = reasons


class InputChanged(ConfigError):
    """The user changed an input of a finished step, so the step's stored result cannot be reused."""


class Interrupted(RoundtableError):
    """The user stopped the run, which can be resumed."""

    exit_status = 130
    code = "interrupted"
