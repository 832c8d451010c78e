"""Declaring a page, and what its function is given.

@page("/stats", link="Stats")
def stats(visit: Visit) -> Response:
    return visit.render("stats.html", totals=...)
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from starlette.requests import Request
from starlette.responses import Response

from roundtable.client.live import LiveState
from roundtable.core.errors import ConfigError
from roundtable.journal.pull_requests import PullRequestRecord
from roundtable.views.approvals import ApprovalView, waiting_approvals_of
from roundtable.views.home import RunListing
from roundtable.views.pull_requests import pull_request_view
from roundtable.views.run_states import RunState, run_revision, run_state
from roundtable.web.addresses import RUN_ROUTE, run_url
from roundtable.web.site import Site
from roundtable.web.stores import EVERY_STORE, version_of


def whole_number(what: str, text: str) -> int:
    if not (text.isascii() and text.isdecimal() and len(text) < 10):
        raise ConfigError(f"{what} in the address must be a whole number")
    return int(text)


class Visit:
    """One request for a page. Templates get it as `visit`."""

    store_key = EVERY_STORE  # the store at whose changes the page's live parts are refreshed

    def __init__(self, site: Site, request: Request) -> None:
        self.site, self.request, self.env = site, request, site.env
        self.query, self.path, self.params = request.query_params, request.scope["path"], request.path_params
        self.folder: Path = request.state.folder  # the repository in which the user signed in
        self.is_refresh = "x-refresh" in request.headers  # then only the live parts are used
        self.version = self._version()  # before anything is read, so that no later change is missed

    def render(self, template: str, /, **values: Any) -> Response:
        return self.site.render(template, visit=self, **values)

    def number(self, name: str, default: int = 0) -> int:
        """Return a whole number from the address's query."""
        return whole_number(f"`{name}`", self.query.get(name) or str(default))

    @property
    def links(self) -> list["Link"]:
        """The links at the top of every page."""
        return sorted(LINKS)

    def _version(self) -> str:
        self.stores = self.site.stores.find_all()
        return self.site.stores.versions()[EVERY_STORE]


class RunVisit(Visit):
    """One request for a page about a run."""

    def __init__(self, site: Site, request: Request) -> None:
        self.store_key = request.path_params["store"]
        super().__init__(site, request)
        self.found = site.stores.find_run(self.store_key, self.params["run"])
        self.store, self.run = self.found.store, self.found.run
        self.url = run_url(self.store.folder, self.run.id)
        self.revision = run_revision(self.store, self.run)  # before the page reads what its forms are about

    @cached_property
    def row(self) -> RunListing:
        return self.site.listings.of(self.store, self.run)

    @cached_property
    def pull_request(self) -> PullRequestRecord | None:
        view = pull_request_view(self.store, self.run.id)
        return view.record if view else None

    @property
    def approvals(self) -> list[ApprovalView]:
        return waiting_approvals_of(self.store, self.run.id)

    @cached_property
    def live(self) -> LiveState:
        return self.site.live_state(self.store, self.found.root)

    @cached_property
    def state(self) -> RunState:
        return run_state(self.store, self.run, is_live=self.live.owner is not None)

    @property
    def tabs(self) -> list["Link"]:
        """The run's tabs. Their paths follow `url`."""
        return sorted(tab for tab in TABS if tab.when(self))

    def is_at(self, tab: "Link") -> bool:
        """Return whether this page is a tab's own, or one below it."""
        below_the_run = self.path.removeprefix(RUN_ROUTE.format(**self.params))
        return bool(f"{below_the_run}/".startswith(f"{tab.path}/") if tab.path else not below_the_run)

    def _version(self) -> str:
        return version_of(self.site.stores.named(self.store_key).store)


@dataclass(frozen=True, order=True)
class Link:
    """A link to a page, at the top of every page or among a run's tabs."""

    order: int
    label: str
    path: str
    when: Callable[[RunVisit], object] = field(default=lambda _: True, compare=False)


PageFunction = TypeVar("PageFunction", bound=Callable[[Visit], Response])
RunPageFunction = TypeVar("RunPageFunction", bound=Callable[[RunVisit], Response])

PAGES: dict[str, Callable[[Site, Request], Response]] = {}
LINKS: list[Link] = []
TABS: list[Link] = []


def page(path: str, *, link: str = "", order: int = 50) -> Callable[[PageFunction], PageFunction]:
    """Declare a page, or a part that a page loads. With `link`, every page links to it."""

    def declare(function: PageFunction) -> PageFunction:
        PAGES[path] = lambda site, request: function(Visit(site, request))
        if link:
            LINKS.append(Link(order, link, path))
        return function

    return declare


def run_page(
    path: str, *, tab: str = "", order: int = 50, when: Callable[[RunVisit], object] = lambda _: True
) -> Callable[[RunPageFunction], RunPageFunction]:
    """Declare a page below a run's address. With `tab`, the runs for which `when` holds have that tab."""

    def declare(function: RunPageFunction) -> RunPageFunction:
        PAGES[RUN_ROUTE + path] = lambda site, request: function(RunVisit(site, request))
        if tab:
            TABS.append(Link(order, tab, path, when))
        return function

    return declare
