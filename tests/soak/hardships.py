"""What goes wrong around Roundtable: outages of the model, a full disk, and freezes of every process."""

import contextlib
import math
import threading
import time
from collections import defaultdict

from tests.support.clocks import freeze

# The longest that each lasts. The freeze is longer than a session's silence, and than a request's timeout.
LONGEST_S = {"outage": 45, "full disk": 20, "freeze": 135}
SHARE = 0.1  # of a short soak's time, for one of them
TEAM_AT_WORK = "SELECT 1 FROM tasks WHERE run_id IS NOT NULL AND status = 'in_progress'"


class Hardships:
    """Brings one hardship at a time, each kind in turn and while a team is at work, and remembers when."""

    def __init__(self, table, disk, chance, soak_s):
        self._table, self._disk, self._chance, self._soak_s = table, disk, chance, soak_s
        self.spans = defaultdict(list)  # [began, ended] on the monotonic clock, by kind
        self.disk_has_room = threading.Lock()  # held by whoever needs that, and while it has none
        self.nothing_is_frozen = threading.Lock()

    def bring(self, is_over):
        kinds = {"outage": self._outage, "full disk": self._full_disk, "freeze": self._freeze}
        while True:
            for kind in self._chance.sample(list(kinds), len(kinds)):
                if is_over.wait(self._chance.uniform(0.5, 1) * min(self._soak_s * SHARE * 2, 90)):
                    return
                while not (self._table.query(TEAM_AT_WORK) or is_over.wait(0.1)):
                    pass
                kinds[kind](kind, min(LONGEST_S[kind], self._soak_s * SHARE))

    def came_since(self, moment, *kinds):
        """Return whether one of these kinds of hardship has lasted for any of the time since `moment`."""
        return any(ended >= moment for kind in kinds for _, ended in self.spans[kind])

    def wait_until_over(self):
        """Wait until no hardship lasts, and return that moment."""
        while self.came_since(now := time.monotonic(), *LONGEST_S):
            time.sleep(0.2)
        return now

    def figures(self):
        for kind in LONGEST_S:
            spans = self.spans[kind]
            yield f"{kind} {len(spans)} ({sum(ended - began for began, ended in spans):.0f} s)"

    def _outage(self, kind, seconds):
        with self._noted(kind):
            self._table.model.outage = self._chance.choice(["503", "hangs up"])
            time.sleep(seconds)
            self._table.model.outage = None

    def _full_disk(self, kind, seconds):
        with self.disk_has_room, self._noted(kind), self._disk.full() as fill:
            for _ in range(math.ceil(seconds / 0.05)):
                fill()
                time.sleep(0.05)

    def _freeze(self, kind, seconds):
        with self.nothing_is_frozen, self._noted(kind):
            freeze(self._table, seconds)

    @contextlib.contextmanager
    def _noted(self, kind):
        self.spans[kind].append(span := [time.monotonic(), math.inf])
        try:
            yield
        finally:
            span[1] = time.monotonic()
