"""From a `when` as a model or a person writes it to the moments that it means."""

import re
import unicodedata
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from stepwell.errors import ToolError, phrase
from stepwell.tools.calculator.dates import UNIT, unit_named
from stepwell.tools.calculator.moments import read_moment
from stepwell.tools.calculator.spoken import in_figures
from stepwell.tools.calculator.times import SECONDS
from stepwell.tools.schedules.repeats import as_cron
from stepwell.tools.schedules.ticks import next_tick

FARTHEST = timedelta(days=3653)

_CURE = "Write a time (YYYY-MM-DDTHH:MM), a delay (in 20 minutes) or a cron expression (0 8 * * *)."
_NAMED_CRONS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_CRON = re.compile(r"(?:[\d*/,-]+ ){2}\S+(?: \S+){2,4}")
_LENGTH = re.compile(rf"(\d{{1,9}}(?:\.\d+)?|an?(?= )) ?({UNIT}|[ms](?![a-z]))")
_DELAY = re.compile(
    rf"(?:in |after |(?:now ?)?\+ ?)?(?P<lengths>(?:{_LENGTH.pattern}(?: and |,? )?)+)"
    r"(?:from now|later|[以之]?后)?"
)
_ISO_DELAY = re.compile(r"p(\d+[wd])?(?:t((?:\d+[hms])+))?")
# Its end would pass for an offset from UTC.
_SPAN = re.compile(r"(?<![\d:])(\d\d:\d\d) ?- ?(\d\d:\d\d)$")
_ISO_TIME = re.compile(r"\d{4}-?\d\d-?\d\d[t ]\d.*")


@dataclass(frozen=True)
class Timing:
    when: str
    """A cron expression, or a time in ISO 8601 with its offset."""
    zone: str
    first: datetime
    repeats: bool
    words: str
    """For whoever approves. It reads the same for as long as it is true."""


def read_when(written: str, zone: str, now: datetime, grace_seconds: float = 0) -> Timing:
    """Raises `ToolError` for what is not understood, past, too far off or too frequent."""
    text = " ".join(unicodedata.normalize("NFKC", written).strip(" \n`'\"").split())
    text = _NAMED_CRONS.get(text.lower(), text)
    text, lead = _without_lead(in_figures(text.lower(), _CURE))
    text = as_cron(text, _CURE) or text
    if _CRON.fullmatch(text):
        return _repeating(_earlier(text.upper().replace("?", "*"), lead), zone, now)
    place = ZoneInfo(zone)
    try:
        delay = _delay(text)
        moment = now + delay if delay is not None else _moment(text, place, now)
        # By way of UTC, which moves a time that the clocks jump over to after the jump.
        moment, delay = moment.astimezone(UTC) - lead, delay and delay - lead
    except OverflowError:
        raise ToolError(f"'{written}' is out of range. {_CURE}") from None
    if (now - moment).total_seconds() >= grace_seconds:
        raise ToolError(f"'{written}' is in the past: it is now {_spoken(now, zone)}.")
    if moment - now > FARTHEST:
        raise ToolError(f"'{written}' is more than ten years ahead.")
    words = phrase("runs_at", "Runs once, on {spoken}.", **_start(moment, zone))
    if delay:
        minutes, seconds = divmod(int(delay.total_seconds()), 60)
        length = {"hours": minutes // 60, "minutes": minutes % 60, "seconds": seconds}
        sentence = "Runs once, {spoken} from now."
        words = phrase("runs_after", sentence, spoken=_spoken_delay(delay), **length)
    when = moment.astimezone(place).isoformat(timespec="seconds")
    return Timing(when, zone, moment, False, words)


def explained(when: str) -> str:
    """A `Timing`'s `when`, with a cron expression put into words."""
    return CronSim(when, datetime.now(UTC)).explain() if _CRON.fullmatch(when) else when


def _without_lead(text: str) -> tuple[str, timedelta]:
    """A reminder ahead of an event may be written as "Friday 15:00 - 30 minutes"."""
    event, dash, length = text.rpartition(" - ")
    try:
        lead = _delay(length) if dash else None
    except OverflowError:
        lead = None
    return (event, lead) if lead else (text, timedelta())


def _earlier(cron: str, lead: timedelta) -> str:
    if not lead:
        return cron
    minute, hour, rest = cron.split(" ", 2)
    is_plain = minute.isdecimal() and hour.isdecimal()
    if not is_plain or (at := int(hour) * 60 + int(minute) - lead // timedelta(minutes=1)) < 0:
        raise ToolError("For this repeat, write the earlier day and time itself.")
    return f"{at % 60} {at // 60} {rest}"


def _repeating(cron: str, zone: str, now: datetime) -> Timing:
    if len(cron.split()) > 5:
        raise ToolError(
            "A cron expression has five fields: minute, hour, day, month and weekday."
            " A schedule runs at most once a minute."
        )
    try:
        first, parsed = next_tick(cron, ZoneInfo(zone), now), CronSim(cron, now)
    except (CronSimError, ValueError) as error:
        raise ToolError(f"The cron expression '{cron}' is not valid: {error}. {_CURE}") from None
    if first is None:
        raise ToolError(f"The cron expression '{cron}' never comes.")
    # Or a tick that passed while the person thought it over would have them asked again.
    is_imminent = len(parsed.minutes) > 1 and first - now < timedelta(hours=1)
    rule = {"cron": cron, "explained": parsed.explain()}
    words = phrase("runs_from", "{explained}, starting on {spoken}.", **rule, **_start(first, zone))
    if is_imminent:
        sentence = "{explained}, starting at the next such minute ({zone})."
        words = phrase("runs_soon", sentence, **rule, zone=zone)
    return Timing(cron, zone, first, True, words)


def _delay(text: str) -> timedelta | None:
    if iso := _ISO_DELAY.fullmatch(text):
        text = " ".join(iso.groups(""))
    if not (match := _DELAY.fullmatch(text.strip())):
        return None
    seconds = 0.0
    for amount, word in _LENGTH.findall(match["lengths"]):
        unit = {"m": "minutes", "s": "seconds"}.get(word) or unit_named(word)
        if unit not in SECONDS:
            raise ToolError(f"For a delay in {unit}, write the time itself: YYYY-MM-DDTHH:MM.")
        seconds += (1 if amount.isalpha() else float(amount)) * SECONDS[unit]
    return timedelta(seconds=round(seconds))


def _moment(text: str, place: ZoneInfo, now: datetime) -> datetime:
    if (span := _SPAN.search(text)) and span[1] < span[2]:
        raise ToolError(f"'{text}' is not understood: it may be a span. Write only its start.")
    if _ISO_TIME.fullmatch(text):
        try:
            moment = datetime.fromisoformat(text.upper().replace(" UTC", "Z"))
            return moment if moment.tzinfo else moment.replace(tzinfo=place)
        except ValueError:
            pass
    today = now.astimezone(place).date()
    read = read_moment(text, today, _CURE)
    if not read.has_time:
        raise ToolError(f"'{text}' has no time of day. {_CURE}")
    moment = datetime.combine(read.at.date() if read.has_date else today, read.at.time(), place)
    return moment if read.has_date or moment > now else moment + timedelta(days=1)


def _spoken(moment: datetime, zone: str) -> str:
    local = moment.astimezone(ZoneInfo(zone))
    clock = local.time().isoformat("seconds" if local.second else "minutes")
    return f"{local:%A}, {local.date()} at {clock} ({zone})"


def _start(moment: datetime, zone: str) -> dict[str, str]:
    """A time in English, and in figures for other languages."""
    local = moment.astimezone(ZoneInfo(zone))
    return {"spoken": _spoken(moment, zone), "time": f"{local:%Y-%m-%d %H:%M:%S}", "zone": zone}


def _spoken_delay(delay: timedelta) -> str:
    parts, left = [], int(delay.total_seconds())
    for unit in ("days", "hours", "minutes", "seconds"):
        count, left = divmod(left, SECONDS[unit])
        parts += [f"{count} {unit if count > 1 else unit[:-1]}"] if count else []
    return " ".join(parts)
