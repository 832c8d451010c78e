"""Requests to a forge's REST API: paging, rate limits, conditional requests, size limits and errors.

The token is sent to one server, whatever a paging link names. A redirect to any other is refused, except for
a log, which is then fetched without the token.
"""

import contextlib
import functools
import json
import re
import ssl
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import httpx

from roundtable.core.secrets import Redactor
from roundtable.core.text import duration, keep_end, one_line, printable, well_formed
from roundtable.forges.errors import ForgeDown, ForgeError, MissingRight, NotFound, Rejected, TokenRejected
from roundtable.forges.token import Token
from roundtable_supervisor.clock import awake_time
from roundtable_supervisor.log import log

T = TypeVar("T")

MAX_REPLY_BYTES = 16 * 2**20
MAX_PAGES = 100
MAX_LOG_BYTES = 64 * 2**20  # read at most this much of a log
KEPT_LOG_BYTES = 2**20  # and keep this much of its end
MAX_REDIRECTS = 5
MAX_WAIT_S = 3600.0
TIMEOUT_S = 30.0  # for each read; a whole reply may take four times that
_CACHE_BYTES = 4 * 2**20


def http_client(timeout_s: float, headers: Mapping[str, str]) -> httpx.Client:
    """Return a client that, like git, also trusts the certificates that are installed on this machine."""
    headers = {"User-Agent": "roundtable", **headers}
    return httpx.Client(headers=headers, timeout=timeout_s, verify=_certificates())


@functools.cache
def _certificates() -> ssl.SSLContext:
    context = httpx.create_ssl_context(trust_env=False)
    context.load_default_certs()  # the system's, or those that SSL_CERT_FILE and SSL_CERT_DIR name
    return context


@dataclass(frozen=True)
class Reply:
    status: int
    headers: httpx.Headers
    body: bytes
    next_page: httpx.URL | None

    def json(self) -> Any:
        """Return the body as data that is fit to store: JSON can hold half a character, and UTF-8 cannot."""
        data = None if self.status == 204 else json.loads(self.body)
        return json.loads(well_formed(json.dumps(data, ensure_ascii=False)))


class Api:
    """One forge's API. Each request takes `read`, which turns the forge's JSON into a record."""

    def __init__(self, url: str, token: Token, headers: Mapping[str, str], write_gap_s: float = 0) -> None:
        """`write_gap_s` is the time that the forge asks for between two requests that change something."""
        self._url, self._token, self._write_gap_s = httpx.URL(f"{url}/"), token, write_gap_s
        self._host, self._redact = self._url.netloc.decode(), Redactor(token.secrets)
        self._client = http_client(TIMEOUT_S, headers)
        self._cache: OrderedDict[httpx.URL, Reply] = OrderedDict()
        self._limited_until = self._next_write = 0.0
        self._limits_in_a_row = 0

    def close(self) -> None:
        self._client.close()

    def get(self, path: str, read: Callable[[Any], T]) -> T:
        with self._reading(path):
            return read(self._request("GET", self._url.join(path)).json())

    def pages(self, path: str, read: Callable[[Any], T], inside: str = "", **query: str | int) -> Iterator[T]:
        """Yield the items of every page. `inside` names their key, if a page is not a bare list.

        The next page is known from a link or a total count. For a list that has neither, pass `page=1`:
        pages are then read until one is empty.
        """
        url, count, last_body = self._url.join(path).copy_merge_params(query), 0, b""
        for number in range(1, MAX_PAGES + 1):
            with self._reading(path):
                reply = self._request("GET", url)
                items = [read(each) for each in (reply.json()[inside] if inside else reply.json()) or ()]
                total = int(reply.headers.get("x-total-count", 0))
            if not items or (reply.body == last_body and not reply.next_page):  # it may ignore `page`
                return
            yield from items
            count, last_body = count + len(items), reply.body
            if reply.next_page:  # only its query: behind a proxy, a forge may link to another name or path
                url = url.copy_with(query=reply.next_page.query)
            elif count < total or "page" in query:
                url = url.copy_set_param("page", number + 1)
            else:
                return
        raise ForgeError(f"{self._host} has more than {MAX_PAGES} pages of {path}, which is the limit")

    def send(self, method: str, path: str, data: Mapping[str, Any], read: Callable[[Any], T]) -> T:
        """Make a request that changes something."""
        time.sleep(max(self._next_write - awake_time(), 0))
        try:
            return self.ask(method, path, data, read)
        finally:
            self._next_write = awake_time() + self._write_gap_s

    def ask(self, method: str, path: str, data: Mapping[str, Any], read: Callable[[Any], T]) -> T:
        """Make a request that has a body."""
        with self._reading(path):
            return read(self._request(method, self._url.join(path), data).json())

    def log(self, path: str) -> str:
        """Return the end of a log, or "" if it is gone, or kept on a server that does not give it."""
        try:
            body = self._request("GET", self._url.join(path), is_log=True).body
        except NotFound:
            return ""
        return keep_end(self._redact(body.decode("utf-8-sig", "replace")), KEPT_LOG_BYTES - 1000)

    def rate_limited(self, wait_s: float | None) -> ForgeDown:
        """Note that no request may be sent for a while, and return the error that says so."""
        self._limits_in_a_row += 1
        if wait_s is None:  # GitHub asks for a minute, and then for longer each time
            wait_s = 30.0 * 2 ** min(self._limits_in_a_row, 7)
        wait_s = min(max(wait_s, 1), MAX_WAIT_S)
        self._limited_until = time.time() + wait_s  # the forge's clock goes on while this machine sleeps
        return self._wait_for(wait_s)

    def _wait_for(self, seconds: float) -> ForgeDown:
        cause = f"{self._host} limits the rate of requests"
        return ForgeDown(cause, fix=f"try again in {duration(seconds)}", retry_after_s=seconds)

    def _is_ours(self, url: httpx.URL) -> bool:
        return (url.scheme, url.netloc) == (self._url.scheme, self._url.netloc)

    @contextlib.contextmanager
    def _reading(self, path: str) -> Iterator[None]:
        try:
            yield
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise ForgeError(
                f"the reply from {self._host} for {path} is not what its API describes "
                f"({type(error).__name__})",
                fix="check forge.kind and forge.url",
            ) from None

    def _request(self, method: str, url: httpx.URL, data: Any = None, *, is_log: bool = False) -> Reply:
        if (wait_s := self._limited_until - time.time()) > 0:
            raise self._wait_for(wait_s)
        for _ in range(MAX_REDIRECTS + 1):
            try:
                reply = self._exchange(method, url, data, is_log)
                if reply.status not in (301, 302, 303, 307, 308):
                    break
                url = url.join(reply.headers.get("location", ""))
            except (httpx.HTTPError, httpx.InvalidURL) as error:
                if not self._is_ours(url):  # a firewall may let us reach the forge, and never its storage
                    raise NotFound(f"{self._quoted(url.host)} cannot be reached") from None
                reason = self._quoted(str(error)) or type(error).__name__
                raise ForgeDown(f"{self._host} cannot be reached ({reason})", fix="try again later") from None
            # After 301 to 303 a client would turn a POST into a GET, and so post nothing.
            keeps_method = method == "GET" or reply.status >= 307
            if not (
                (self._is_ours(url) and keeps_method)
                or (is_log and url.scheme in ("https", self._url.scheme))
            ):
                raise ForgeError(
                    f"{self._host} redirects to {self._quoted(f'{url.scheme}://{url.host}{url.path}')}",
                    fix="if the repository has moved, update origin or forge.url",
                )
        else:
            raise ForgeError(f"{self._host} redirects more than {MAX_REDIRECTS} times", fix="check forge.url")
        if reply.status >= 300:
            raise self._error(method, url, reply)
        self._limits_in_a_row = 0
        return reply

    def _exchange(self, method: str, url: httpx.URL, data: Any, is_log: bool) -> Reply:
        headers = {"Authorization": f"Bearer {self._token.value}"} if self._is_ours(url) else {}
        if known := self._cache.get(url) if method == "GET" else None:
            headers["If-None-Match"] = known.headers["etag"]
        self._client.cookies.clear()  # a cookie ignores ports, and may be as good as the token
        with self._client.stream(method, url, headers=headers, json=data) as response:
            log(f"{method} {url.host}{url.path}: status {response.status_code}")
            body = self._body(response, is_log)
        if known and response.status_code == 304:
            self._cache.move_to_end(url)
            return known
        link = response.links.get("next", {}).get("url")
        reply = Reply(response.status_code, response.headers, body, url.join(link) if link else None)
        if method == "GET" and not is_log:
            self._remember(url, reply)
        return reply

    def _body(self, response: httpx.Response, is_log: bool) -> bytes:
        body, size, deadline = bytearray(), 0, awake_time() + 4 * TIMEOUT_S
        for chunk in response.iter_bytes():
            body += chunk
            size += len(chunk)
            if awake_time() > deadline:
                raise httpx.ReadTimeout("its reply takes too long")
            if is_log:
                del body[:-KEPT_LOG_BYTES]
                if size > MAX_LOG_BYTES:
                    break
            elif size > MAX_REPLY_BYTES:
                raise ForgeError(
                    f"a reply from {self._host} is over the limit of {MAX_REPLY_BYTES >> 20} MiB"
                )
        return bytes(body)

    def _remember(self, url: httpx.URL, reply: Reply) -> None:
        self._cache.pop(url, None)
        if reply.status == 200 and "etag" in reply.headers and not _is_full_last_page(url, reply):
            self._cache[url] = reply
        while sum(len(each.body) + 2000 for each in self._cache.values()) > _CACHE_BYTES:
            self._cache.popitem(last=False)

    def _quoted(self, text: str) -> str:
        return printable(one_line(self._redact(text)))

    def _error(self, method: str, url: httpx.URL, reply: Reply) -> ForgeError:
        status, headers, said = reply.status, reply.headers, self._quoted(_message_in(reply))
        is_spent = headers.get("x-ratelimit-remaining") == "0"
        if status == 429 or (
            status == 403 and (is_spent or "retry-after" in headers or "rate limit" in said)
        ):
            return self.rate_limited(_wait_in(headers, is_spent))
        answer = f"{status}: {said}" if said else str(status)
        if status >= 500 or status == 408:
            cause = f"{self._host} is failing ({answer})"
            return ForgeDown(cause, fix="try again later", retry_after_s=_wait_in(headers, False))
        what = f"{method} {self._quoted(url.path.removeprefix(self._url.path))}"
        if status in (404, 410) or not self._is_ours(url):
            return NotFound(
                f"{self._host} has nothing at {what.partition(' ')[2]}, or the token may not see it"
            )
        if status == 401:
            return TokenRejected(
                f"{self._host} rejects the token from {self._token.source}, which has expired or is wrong",
                fix="make a new one",
            )
        if status == 403:
            needs = self._quoted(headers.get("x-accepted-github-permissions", "")) or "the right"
            return MissingRight(
                f"the token from {self._token.source} may not {what} ({answer})",
                fix=f"give it, and its account, {needs}",
            )
        return Rejected(f"{self._host} refuses {what} ({answer})")


def _is_full_last_page(url: httpx.URL, reply: Reply) -> bool:
    """Return whether a page could gain a successor, and yet keep its ETag."""
    if reply.next_page or not (size := url.params.get("per_page")):
        return False
    data = json.loads(reply.body)
    lists = data.values() if isinstance(data, dict) else [data]
    return any(isinstance(items, list) and str(len(items)) == size for items in lists)


def _wait_in(headers: httpx.Headers, is_spent: bool) -> float | None:
    """Return the seconds that a reply asks us to wait, or None if it does not say."""
    if re.fullmatch(r"[0-9]{1,9}", after := headers.get("retry-after", "")):
        return min(float(after), MAX_WAIT_S)
    if is_spent and re.fullmatch(r"[0-9]{1,12}", reset := headers.get("x-ratelimit-reset", "")):
        return int(reset) - time.time() + 1
    return None


def _message_in(reply: Reply) -> str:
    """Return the forge's own words on an error. A proxy's HTML page has none."""
    with contextlib.suppress(ValueError, LookupError, TypeError, RecursionError):
        data = reply.json()
        message, errors = data["message"], data.get("errors") or ()
        details = [each.get("message") if isinstance(each, dict) else each for each in errors]
        return "; ".join(str(each) for each in (message, *details) if each)
    return ""
