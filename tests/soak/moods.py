"""A model that fails now and then, and marks each reply, so that it can be traced to its request."""

import hashlib
import json
import random
import threading

from tests.support.model import Error, FakeModel, Reply
from tests.support.team import APPROVE, REVISE, task, title_of

PARTS = ["part0", "part1", "part2"]  # the tasks of every team


class MoodyModel(FakeModel):
    def __init__(self, seed):
        super().__init__()
        self.asked = []  # a digest of each request. Its place here is its reply's mark
        self.failures = 0
        self.outage = None  # or "503", or "hangs up". Its requests are not noted in `asked`
        self._chance, self._turn = random.Random(seed), threading.Lock()

    def verify_request(self, *_):
        return self.outage != "hangs up"

    def reply_to(self, request):
        if self.outage:
            return Error(503)
        with self._turn:
            mark, mood = f"mark-{len(self.asked)}", self._chance.random()
            self.asked.append(hashlib.sha256(request.prompt.encode()).digest())
            self.failures += mood < 0.12
        if mood < 0.08:
            return Error(500 if mood < 0.04 else 429)
        if mood < 0.12:
            return Reply("It breaks off", finish=None)
        if request.role == "chair":
            tasks = [task(part, f"file:team/{part}") for part in PARTS]
            return Reply(json.dumps({"tasks": tasks, "mark": mark}))
        if request.role == "reviewer":
            return Reply(
                json.dumps((REVISE if mood < 0.25 else APPROVE) | {"mark": mark, "on": title_of(request)})
            )
        return Reply(f"{mark}: {hashlib.sha512(mark.encode()).hexdigest()}")
