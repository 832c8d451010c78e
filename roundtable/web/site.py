"""What all requests share: the user's stores, the templates, and the user's environment."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from starlette.responses import HTMLResponse

from roundtable.client.live import LiveState
from roundtable.config.root import Root
from roundtable.core.secrets import Redactor, find_secrets
from roundtable.reports.html.page import template_environment
from roundtable.store.rows import timestamp
from roundtable.views.home import Listings
from roundtable.views.store import Store
from roundtable.web.addresses import approval_url, proposal_url, run_url
from roundtable.web.markdown import markdown
from roundtable.web.stores import Stores

_UNITS = ((86400, "d"), (3600, "h"), (60, "min"))


class Site:
    """One for each server. Threads may share it."""

    def __init__(self, root: Root, env: Mapping[str, str]) -> None:
        self.root, self.env, self.stores = root, env, Stores(root, env)
        self.redact = Redactor(find_secrets(env.items(), ()))
        self.templates = template_environment(self.redact, self.redact, Path(__file__).with_name("templates"))
        self.templates.auto_reload = False
        self.templates.globals |= {each.__name__: each for each in (approval_url, proposal_url, run_url)}
        self.templates.filters |= {
            "ago": _ago,
            "clock": lambda at: time.strftime("%H:%M:%S", time.localtime(at)),
            "iso_time": timestamp,
            "markdown": lambda text: markdown(self.redact(text)),
            "seconds_since": lambda at: max(time.time() - at, 0),
            "short_path": self._short_path,
        }
        self.listings = Listings()
        self._live: dict[Path, LiveState] = {}

    def render(self, template: str, status: int = 200, /, **values: Any) -> HTMLResponse:
        return HTMLResponse(self.templates.get_template(template).render(values), status)

    def live_state(self, store: Store, root: Root) -> LiveState:
        """Return the queries to the supervisor of a store. Their connections are kept for later."""
        folder = store.folder
        if not (live := self._live.get(folder.database)):
            live = self._live[folder.database] = LiveState(root, self.env, self.redact, folder)
        live.wait_for_events(None, 0)
        return live

    def _short_path(self, path: Path) -> str:
        home = self.env.get("HOME", "")
        return f"~/{path.relative_to(home)}" if len(home) > 1 and Path(home) in path.parents else str(path)


def _ago(at: float) -> str:
    seconds = time.time() - at
    return next((f"{seconds // size:.0f} {unit} ago" for size, unit in _UNITS if seconds >= size), "just now")
