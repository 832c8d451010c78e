"""How callers speak to the claim manager and the session registry. A thin command can afford this."""

import contextlib
from collections.abc import Callable
from typing import Any

from roundtable.core.errors import RoundtableError
from roundtable.store.rows import Record
from roundtable.store.rpc import CLAIMS, Call

TAKE = "claims.ask"
LISTEN = "claims.listen"
RECONCILE = "claims.reconcile"
WITHDRAW = "claims.withdraw"
END = "claims.end"
RENEW = "claims.renew"
EXPIRE = "claims.expire"
REGISTER = "sessions.register"
HEARTBEAT = "sessions.heartbeat"
END_SESSION = "sessions.end"
RESUME = "sessions.resume"
MAX_TTL_S = 366 * 86400
MAX_WAIT_S = 86400


def take_claims(
    call: Call, asked: Record, request_id: str | None = None, is_abandoned: Callable[[], bool] = bool
) -> list[Record]:
    """Waits in the line if `asked` allows. A caller that gives up loses its place."""
    first: dict[str, Any] = call(CLAIMS, TAKE, asked, request_id=request_id)
    granted: list[Record] = first["claims"]
    with contextlib.ExitStack() as giving_up:
        giving_up.callback(call, CLAIMS, WITHDRAW, {"ticket": first["ticket"]})
        while not granted:
            try:
                granted = call(CLAIMS, LISTEN, first["ticket"])
            except RoundtableError:
                giving_up.pop_all()  # it is out of the line already
                raise
            if is_abandoned():
                raise RoundtableError("the request was withdrawn")
        giving_up.pop_all()
    return granted
