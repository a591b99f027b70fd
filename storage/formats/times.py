"""Times from file names and columns, as nanoseconds in UTC. What is ambiguous is refused."""

import re
import warnings
from datetime import UTC, datetime
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from twinwatch.storage.formats.reading import Reading

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_CLOCK = (
    r"(?:[-_./ t]*(?P<h>[012]\d)[-_.:h]?(?P<min>[0-5]\d)(?:[-_.:m]?(?P<s>[0-5]\d)(?:[._](?P<f>\d{3}|\d{6}))?)?"
    r"(?P<zone>z|\+\d\d:?\d\d|-\d\d:\d\d)?)?(?!\d)"
)
_YEAR, _NAMED = r"(?P<y>(?:19|20)\d\d)", rf"(?P<m>{'|'.join(_MONTHS)})[a-z]*"
_NAMES = [
    re.compile(rf"(?<!\d){date}{_CLOCK}")
    for date in (
        rf"{_YEAR}(?P<gap>[-_./]?)(?P<m>0[1-9]|1[012])(?P=gap)(?P<d>[0-3]\d)",
        rf"(?P<a>\d\d?)[-_.](?P<b>\d\d?)[-_.]{_YEAR}",
        rf"(?P<d>\d\d?)[-_. ]?{_NAMED}[-_. ]?{_YEAR}",
        rf"{_NAMED}[-_. ]?(?P<d>\d\d?)[-_., ]+{_YEAR}",
    )
]
_SCALES = {"ms": 1e-3, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ns": 1e-9, "min": 60.0}


def _day_first(pairs: list[tuple[int, int]], reading: Reading, text: str) -> bool:
    if reading.day_first is not None:
        return reading.day_first
    if all(a <= 12 and b <= 12 for a, b in pairs) and any(a != b for a, b in pairs):
        raise ValueError(
            f"{text!r} could be day first or month first; set day_first = true or false"
        )
    return all(b <= 12 for _, b in pairs)


def to_utc(time: datetime, reading: Reading) -> int:
    """A time that has no zone is on the site's clock."""
    if time.tzinfo is None:
        first, second = (
            time.replace(tzinfo=ZoneInfo(reading.timezone), fold=fold) for fold in (0, 1)
        )
        if first.timestamp() > second.timestamp():
            raise ValueError(
                f"{time} does not exist in {reading.timezone}, as the clocks went forward; check `timezone`"
            )
        if first.timestamp() < second.timestamp() and not reading.repeated_hour:
            raise ValueError(
                f'{time} occurs twice in {reading.timezone}; set repeated_hour = "first" or "second"'
            )
        time = second if reading.repeated_hour == "second" else first
    return int(np.datetime64(time.astimezone(UTC).replace(tzinfo=None), "ns").astype(int))


def from_name(name: str, reading: Reading) -> int | None:
    """The time in a file's name, or else in its folders'."""
    own, whole = (
        [match for pattern in _NAMES for match in pattern.finditer(text)]
        for text in (name.lower().rpartition("/")[2], name.lower())
    )
    found = own or whole
    if not found:
        unix = re.search(r"(?<!\d)[12]\d{9}(\d{3})?(?!\d)", name)
        return int(unix[0].ljust(19, "0")) if unix else None
    match = max(found, key=lambda match: (match["h"] is not None, match.end(), -match.start()))
    part = {key: value for key, value in match.groupdict().items() if value}
    if "a" in part:
        first = _day_first([(int(part["a"]), int(part["b"]))], reading, match[0])
        part["d"], part["m"] = (part["a"], part["b"]) if first else (part["b"], part["a"])
    month = _MONTHS.index(part["m"]) + 1 if part["m"] in _MONTHS else int(part["m"])
    clock = ":".join(part.get(key, "00") for key in ("h", "min", "s")) + f".{part.get('f', '0')}"
    try:
        time = datetime.fromisoformat(
            f"{part['y']}-{month:02}-{int(part['d']):02}T{clock}{part.get('zone', '').upper()}"
        )
    except ValueError as error:
        raise ValueError(f"{match[0]!r} in the name is not a time: {error}") from None
    return to_utc(time, reading)


def _parse(text: Any, reading: Reading) -> Any:
    import pandas as pd

    text = text.str.strip().str.replace(r"(:\d\d),(\d)", r"\1.\2", regex=True)
    first = text.dropna().iloc[0]
    day_first = False
    if re.match(r"\d\d?[-/.]\d\d?[-/.]", first):
        pairs = (
            text.str.slice(0, 6).drop_duplicates().str.extract(r"(\d+)\D(\d+)").dropna().astype(int)
        )
        day_first = _day_first(pairs.to_numpy().tolist(), reading, first)
    with warnings.catch_warnings(action="ignore"):
        guess = pd.tseries.api.guess_datetime_format(first, dayfirst=day_first)
    zoned = bool(re.search(r":\d\d(\.\d+)? ?(Z|UTC|[-+]\d\d(:?\d\d)?)$", first))
    for form in ("ISO8601" if re.match(r"\d{4}-", first) else guess or "mixed", "mixed"):
        times = pd.to_datetime(text, format=form, dayfirst=day_first, utc=zoned, errors="coerce")
        if not (bad := times.isna() & text.notna()).any():
            return times
    raise ValueError(f"{text[bad].iloc[0]!r} in the time column is not a time; correct it")


def from_column(column: Any, unit: str, reading: Reading) -> tuple[int | None, np.ndarray]:
    """A column's times as an origin and the seconds since it. Elapsed time has no origin."""
    if column.dtype.kind in "fiu":
        size = abs(float(np.nanmedian(column[:100])))
        if size < 6e8:
            return None, column * _SCALES.get(unit, 1.0)
        nanoseconds = 1000 ** (3 - int(np.log10(size / 1e8) // 3))  # Unix time, in s, ms, µs or ns
        first = int(np.nanmin(column[:100]))
        return first * nanoseconds, (column - first) * (nanoseconds / 1e9)
    import pandas as pd

    times = pd.Series(column)
    if times.dtype.kind == "m" or (
        times.dtype.kind != "M"
        and re.fullmatch(r"[\d:.,]+", str(times.dropna().iloc[0]).strip())
        and ":" in str(times.dropna().iloc[0])
    ):
        seconds = pd.to_timedelta(
            times if times.dtype.kind == "m" else times.str.replace(",", ".")
        ).dt.total_seconds()
        return None, np.unwrap(seconds.ffill().bfill().to_numpy(), period=86400)
    if times.dtype.kind != "M":
        times = _parse(times.astype("string"), reading)
    if times.dt.tz is None:
        try:
            times = times.dt.tz_localize(reading.timezone, ambiguous="infer")
        except ValueError:
            unclear = (
                times.dt.tz_localize(reading.timezone, ambiguous="NaT", nonexistent="NaT").isna()
                & times.notna()
            )
            to_utc(
                times[unclear].iloc[0].floor("us").to_pydatetime(), reading
            )  # explains, unless a setting settles it
            times = times.dt.tz_localize(
                reading.timezone, ambiguous=reading.repeated_hour == "first"
            )
    origin = times.dropna().iloc[0]
    return origin.value, (times - origin).to_numpy("m8[ns]") / np.timedelta64(1, "s")
