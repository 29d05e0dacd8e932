"""A date column's values, which count days since 1970-01-01, to and from ISO text."""

from datetime import UTC, datetime, timedelta

import numpy as np

SECONDS_PER_DAY = 86_400
MICROSECONDS_PER_DAY = SECONDS_PER_DAY * 10**6
# Written out, because the names from Python's calendar module follow the locale.
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)


def date_text(days: float) -> str:
    """As short as it can be written exactly."""
    # Centuries from 1970, a value is too coarse for its microseconds, and a whole second has to be recognised.
    whole = round(days * SECONDS_PER_DAY) * 10**6
    is_whole = whole / float(MICROSECONDS_PER_DAY) == days
    moment = np.datetime64(whole if is_whole else round(days * SECONDS_PER_DAY * 1e6), "us")
    unit = next(unit for unit in ("D", "s", "us") if moment.astype(f"datetime64[{unit}]") == moment)
    return str(moment.astype(f"datetime64[{unit}]")).replace("T", " ")


def date_value(text: str) -> float | None:
    """None unless the text is an ISO date. It rounds as the reader does, so that a row on a cut point stays on it."""
    try:
        return microseconds_of(datetime.fromisoformat(text)) / float(MICROSECONDS_PER_DAY)
    except ValueError:
        return None


def microseconds_of(moment: datetime) -> int:
    """Since 1970 began: in UTC if the moment has an offset, and otherwise on its own clock."""
    return (moment - datetime(1970, 1, 1, tzinfo=moment.tzinfo and UTC)) // timedelta(microseconds=1)
