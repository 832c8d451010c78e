"""SQL row helpers: ids, timestamps, filters and pages. They avoid pydantic so that the CLI starts quickly."""

import functools
import os
import sqlite3
import time
from collections.abc import Mapping, Sequence
from typing import Any

from roundtable.core.errors import ConfigError, Refused
from roundtable.core.text import one_line

Record = dict[str, Any]
NAME_RULE = "write 1 to 200 characters on one line, with no space at either end"


def new_id(kind: str) -> str:
    """Return a random id that starts with the kind of record, such as `task-1a2b3c4d5e`."""
    return f"{kind}-{os.urandom(5).hex()}"


def is_valid_name(text: str) -> bool:
    """Return whether a caller may use this text as an id or a name: short, printable and on one line."""
    return 0 < len(text) <= 200 and text.isprintable() and text == text.strip()


def timestamp(seconds: float) -> str:
    """Format seconds since 1970 as an RFC 3339 time in UTC."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def int_if_whole(number: float) -> float:
    """Return a whole number as an int, so that JSON shows 900 and not 900.0."""
    return int(number) if float(number).is_integer() else number


def as_record(row: Mapping[str, Any] | sqlite3.Row, *, without: tuple[str, ...] = ()) -> Record:
    """Return a row as a dict for JSON, with its `*_at` times formatted and without its row number."""
    return {
        key: timestamp(value) if key.endswith("_at") and value is not None else value
        for key, value in dict(row).items()
        if key not in without and key != "number"
    }


def select_rows(
    db: sqlite3.Connection, table: str, filters: Mapping[str, Any], limit: int = -1, cursor: str | None = None
) -> list[sqlite3.Row]:
    """Return a table's rows that equal the filters, oldest first. A filter of None is ignored.

    With a `cursor`, start after the row that has that id.
    """
    given = {column: value for column, value in filters.items() if value is not None}
    where = "".join(f" AND {column} = :{column}" for column in given)
    query = f"SELECT * FROM {table} WHERE number > :after{where} ORDER BY number LIMIT :limit"
    return db.execute(query, given | {"after": cursor_position(db, table, cursor), "limit": limit}).fetchall()


def cursor_position(db: sqlite3.Connection, table: str, cursor: str | None) -> int:
    """Return the row number of the record whose id is `cursor`, or 0 if there is no cursor."""
    if cursor is None:
        return 0
    if not (row := db.execute(f"SELECT number FROM {table} WHERE id = ?", (cursor,)).fetchone()):
        raise ConfigError(f"`{one_line(cursor, 100)}` is not a cursor; pass the next_cursor of the last page")
    return int(row[0])


def page(name: str, records: Sequence[Mapping[str, Any]], limit: int) -> Record:
    """Return one page of records under the key `name`, with the cursor of the next page.

    Fetch `limit + 1` records and pass them all. The extra record shows that there is another page.
    """
    return {name: records[:limit], "next_cursor": records[limit - 1]["id"] if len(records) > limit else None}


def insert(db: sqlite3.Connection, table: str, **columns: Any) -> int:
    """Insert one row, and return its row id."""
    return db.execute(_insertion(table, *columns), tuple(columns.values())).lastrowid or 0


@functools.cache
def _insertion(table: str, *columns: str) -> str:
    return f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"


def stored_refusal(row: sqlite3.Row) -> Refused:
    """Return the `Refused` error that is stored in a row of `jobs` or `waiters`."""
    return Refused(row["refusal"], code=row["refusal_code"] or "unrecorded")
