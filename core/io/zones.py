"""Time zones. A date column has one clock, and its values are what that clock shows.

So midnight at +05:30 is a Sunday's first hour, a plain date needs no zone, and the same instant written in UTC is
moved back onto the clock.
"""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from linfit.io.arrow import array_of, values_of
from linfit.models.base.arrays import FloatArray, IntArray
from linfit.models.base.errors import DataError
from linfit.models.base.frame import SECONDS_PER_DAY

MINUTE = 60_000_000  # microseconds
LOCAL = "local"  # in place of a zone, where each time is on a clock of its own

# Text holds offsets and no zone. Here is one zone for each usual rule of daylight saving.
_DAYLIGHT_SAVING = (
    *("Europe/London", "Europe/Berlin", "Europe/Athens", "Atlantic/Azores", "Asia/Jerusalem", "Africa/Cairo"),
    *("America/New_York", "America/Chicago", "America/Denver", "America/Los_Angeles", "America/Anchorage"),
    *("America/Halifax", "America/St_Johns", "America/Santiago", "America/Sao_Paulo", "America/Mexico_City"),
    *("Australia/Sydney", "Australia/Adelaide", "Pacific/Auckland"),
)


class Times(NamedTuple):
    """Both in microseconds. An instant is its clock reading less its offset."""

    clock: FloatArray  # since 1970 began on that clock; NaN where there is no time
    offsets: FloatArray  # ahead of UTC; NaN where none is stated


def times_in(instants: FloatArray, zone: str | None) -> Times:
    """Instants as a zone's clock shows them. With no zone, they are clock readings already."""
    offsets = _offsets_in(zone, instants) if zone else np.full(len(instants), np.nan)
    return Times(instants + offsets if zone else instants, offsets)


def on_clock(times: Times, zone: str) -> FloatArray:
    """What the zone's clock shows at each time. One with no offset is taken to be on that clock."""
    moves = ~np.isnan(times.offsets)
    if zone in ("", LOCAL) or not moves.any():
        return times.clock
    fixed = _fixed_offset(zone)
    if fixed is not None and (times.offsets == fixed).all():
        return times.clock
    if fixed:
        # Training saw one season, and the clocks have changed since. UTC is what a writer puts for any zone.
        moves &= (np.abs(times.offsets - fixed) != 60 * MINUTE) | (times.offsets == 0)
    shifts = _offsets_in(zone, times.clock - times.offsets) - times.offsets
    return np.where(moves, times.clock + shifts, times.clock) if shifts.any() else times.clock


def zone_of(times: Times) -> str:
    """The zone that accounts for all of the offsets, or empty if there are none."""
    stated = ~np.isnan(times.clock + times.offsets)
    offsets, instants = times.offsets[stated], (times.clock - times.offsets)[stated]
    if not len(offsets):
        return ""
    if (offsets == offsets[0]).all():
        hours, minutes = divmod(abs(int(offsets[0])) // MINUTE, 60)
        return zone_name(f"{'-' if offsets[0] < 0 else '+'}{hours:02}:{minutes:02}")
    return next((zone for zone in _DAYLIGHT_SAVING if (_offsets_in(zone, instants) == offsets).all()), LOCAL)


def zone_name(zone: str | None) -> str:
    return "UTC" if zone in ("Etc/UTC", "+00:00", "utc") else zone or ""


def _fixed_offset(zone: str) -> int | None:
    if offset := re.fullmatch(r"([-+]\d\d):?(\d\d)", zone_name(zone).replace("UTC", "+00:00")):
        return (60 * abs(int(offset[1])) + int(offset[2])) * (-MINUTE if zone.startswith("-") else MINUTE)
    return None


def _offsets_in(zone: str, instants: FloatArray) -> FloatArray:
    if (fixed := _fixed_offset(zone)) is not None:
        return np.full(len(instants), float(fixed))
    seconds = np.floor(np.where(np.isfinite(instants), instants, 0) / 1e6).astype(np.int64)
    days = seconds // SECONDS_PER_DAY
    if not len(days) or np.ptp(days) > len(days) // 4:
        return _look_up(zone, seconds)
    # A look-up is slow, and on all but two days of a year one answer holds from midnight to midnight.
    at_midnight = _look_up(zone, np.arange(days.min(), days.max() + 2) * SECONDS_PER_DAY)
    offsets = np.where(np.diff(at_midnight) == 0, at_midnight[:-1], np.nan).take(days - days.min())
    changing = np.isnan(offsets)
    offsets[changing] = _look_up(zone, seconds[changing])
    return offsets


def _look_up(zone: str, seconds: IntArray) -> FloatArray:
    try:
        shown = pc.local_timestamp(array_of(seconds).view(pa.timestamp("s", zone)))
    except pa.ArrowInvalid:
        raise DataError(f"The time zone {zone!r} is not known here. Install the system's tzdata package.") from None
    return (values_of(shown, np.int64) - seconds) * 1e6
