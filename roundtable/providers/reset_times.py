"""Reads from a vendor's message when its limit resets."""

import contextlib
import re
from collections.abc import Mapping
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

_SECONDS_IN = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
# Hours east of UTC. Abbreviations with several common meanings, such as IST, are left out.
_ABBREVIATIONS = {"Z": 0, "PST": -8, "PDT": -7, "MST": -7, "MDT": -6, "CDT": -5, "EST": -5, "EDT": -4}
_ABBREVIATIONS |= {"CET": 1, "CEST": 2, "JST": 9, "KST": 9, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13}

_DELAY = re.compile(
    r"(?:(?:again|retry|resets?) (?:in|after)|please wait) "
    r"((?:\d{1,7}(?:\.\d+)? ?[wdhms][a-z]*[ ,]*(?:and )?){1,4})",
    re.IGNORECASE,
)
_MOMENT = re.compile(
    rf"""(?:again|resets?|regain\ access)(?:\ (?:at|on))?\ (?=\w)
    (?:(?P<weekday>{"|".join(_WEEKDAYS)})(?:[a-z]{{0,3}}day)?\b,?\ ?|(?P<near>today|tomorrow),?\ ?)?
    (?:(?P<iso_date>\d{{4}}-\d\d-\d\d)[T\ ]?
      |(?:(?P<day_first>\d\d?)\ )?(?P<month>{"|".join(_MONTHS)})[a-z]{{0,6}}\.?
       (?(day_first)|\ (?P<day>\d\d?)(?:st|nd|rd|th)?)\b,?\ ?
       (?:(?P<year>\d{{4}}),?\ ?)?)?
    (?:(?:at\ )?(?P<hour>\d\d?)(?=:\d\d|\s?[ap]\.?m)(?::(?P<minute>\d\d)(?::[\d.]{{2,12}})?)?
       (?:\s?(?P<half>[ap])\.?m\.?)?)?
    \ ?\(?(?P<zone>(?:UTC|GMT)?[+-]\d\d?(?::?\d\d)?|[a-z]{{1,20}}(?:/[\w+-]{{1,30}}){{0,2}})?""",
    re.IGNORECASE | re.VERBOSE,
)
_OFFSET = re.compile(r"(?:UTC|GMT)?([+-])(\d\d?):?(\d\d)?")


def reset_time(message: str, now: float, local_zone: tzinfo | None = None) -> float | None:
    """Return the time at which a vendor's message says that a limit resets, in seconds since the epoch.

    It reads forms such as "try again in 2h 5m", "try again at 7:53 AM" and "resets Jan 2, 7pm (Asia/Tokyo)".
    A time with no zone is in `local_zone`, which is this machine's by default. The result is None if the
    message gives no time, or one that has passed.
    """
    if delay := _DELAY.search(message):
        amounts = re.findall(r"(\d+(?:\.\d+)?) ?(ms|[wdhms])", delay[1].lower())
        return now + sum(float(amount) * _SECONDS_IN[unit] for amount, unit in amounts)
    for found in _MOMENT.finditer(message):
        if not any(found.group("hour", "month", "iso_date", "weekday", "near")):
            continue
        with contextlib.suppress(ValueError, OverflowError):
            zone = _zone_named(found["zone"] or "") or local_zone
            days = _possible_days(found, datetime.fromtimestamp(now, zone).date())
            moments = (datetime.combine(day, _time_of_day(found), zone).timestamp() for day in days)
            return next((moment for moment in moments if moment > now), None)
    return None


def zone_in(env: Mapping[str, str]) -> tzinfo | None:
    """Return the time zone that a program's TZ variable names, or None if it names none."""
    with contextlib.suppress(ValueError, LookupError, OSError):
        return ZoneInfo(env["TZ"].removeprefix(":")) if env["TZ"] != "UTC" else UTC
    return None


def _zone_named(name: str) -> tzinfo | None:
    """Return the time zone with a name such as `Europe/Berlin`, `PDT` or `UTC+2`, or None if it has none."""
    if name in ("UTC", "GMT"):
        return UTC
    if name in _ABBREVIATIONS:
        return timezone(timedelta(hours=_ABBREVIATIONS[name]))
    with contextlib.suppress(ValueError, LookupError, OSError):
        if offset := _OFFSET.fullmatch(name):
            ahead = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
            return timezone(ahead if offset[1] == "+" else -ahead)
        return ZoneInfo(name)
    return None


def _possible_days(found: re.Match[str], today: date) -> list[date]:
    """Return the days that the message may mean, earliest first."""
    if found["iso_date"]:
        return [date.fromisoformat(found["iso_date"])]
    if found["month"]:
        month = _MONTHS.index(found["month"].lower()) + 1
        # With no year, the nearest such month is meant: in December, that is the coming January.
        year = int(found["year"] or today.year + round((today.month - month) / 12))
        return [date(year, month, int(found["day"] or found["day_first"]))]
    if found["near"]:
        return [today + timedelta(days=found["near"].lower() == "tomorrow")]
    week = [today + timedelta(days=number) for number in range(8)]
    return [day for day in week if (found["weekday"] or "").lower() in ("", _WEEKDAYS[day.weekday()])]


def _time_of_day(found: re.Match[str]) -> time:
    """Return the end of the minute that the message names, or of the day's first if it names none."""
    hour = int(found["hour"] or 0)
    if found["half"]:
        hour = hour % 12 + 12 * (found["half"].lower() == "p")
    return time(hour, int(found["minute"] or 0), 59)
