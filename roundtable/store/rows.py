"""What the table's records have in common: ids, times, and pages of them. A thin command can afford this."""

import secrets
import sqlite3
import time
from collections.abc import Mapping, Sequence
from typing import Any

from roundtable.core.errors import ConfigError, Refused
from roundtable.core.text import one_line

Record = dict[str, Any]
NAME_RULE = "write 1 to 200 characters on one line, with no space at either end"


def new_id(kind: str) -> str:
    return f"{kind}-{secrets.token_hex(5)}"


def is_a_name(text: str) -> bool:
    """Of an id that callers choose. It has to fit a column of a line."""
    return 0 < len(text) <= 200 and text.isprintable() and text == text.strip()


def timestamp(seconds: float) -> str:
    """RFC 3339."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def whole_if_it_is(number: float) -> float:
    return int(number) if float(number).is_integer() else number


def as_record(row: Mapping[str, Any] | sqlite3.Row, *, without: tuple[str, ...] = ()) -> Record:
    return {
        key: timestamp(value) if key.endswith("_at") and value is not None else value
        for key, value in dict(row).items()
        if key not in without and key != "number"
    }


def matching(
    db: sqlite3.Connection, table: str, filters: Mapping[str, Any], limit: int = -1, cursor: str | None = None
) -> list[sqlite3.Row]:
    """Oldest first, from after the record whose id is `cursor`. A filter of None is no filter."""
    given = {column: value for column, value in filters.items() if value is not None}
    where = "".join(f" AND {column} = :{column}" for column in given)
    query = f"SELECT * FROM {table} WHERE number > :after{where} ORDER BY number LIMIT :limit"
    return db.execute(query, given | {"after": position(db, table, cursor), "limit": limit}).fetchall()


def position(db: sqlite3.Connection, table: str, cursor: str | None) -> int:
    if cursor is None:
        return 0
    if not (row := db.execute(f"SELECT number FROM {table} WHERE id = ?", (cursor,)).fetchone()):
        raise ConfigError(f"`{one_line(cursor, 100)}` is not a cursor; pass the next_cursor of the last page")
    return int(row[0])


def page(name: str, records: Sequence[Mapping[str, Any]], limit: int) -> Record:
    """`records` holds one more than the limit if there is another page."""
    return {name: records[:limit], "next_cursor": records[limit - 1]["id"] if len(records) > limit else None}


def insert(db: sqlite3.Connection, table: str, **columns: Any) -> int:
    query = f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"
    return db.execute(query, tuple(columns.values())).lastrowid or 0


def stored_refusal(row: sqlite3.Row) -> Refused:
    """Return the refusal in a row of `jobs` or `waiters`."""
    return Refused(row["refusal"], code=row["refusal_code"] or "unrecorded")
