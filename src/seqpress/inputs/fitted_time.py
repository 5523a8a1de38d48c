"""What a fit has settled about time: how it is read, and where the fitted data ended."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from seqpress.errors import SeqpressError
from seqpress.inputs.later_events import FittedEnd
from seqpress.io.times import DAY, SECOND, TimeReading
from seqpress.persistence.records import stored_as


@dataclass(frozen=True)
class TimeSpan:
    reading: TimeReading
    start: float
    end: float


@stored_as("reading start end lookback ending")
@dataclass(frozen=True)
class FittedTime(TimeSpan):
    """Ages count from `end` when no `as_of` is given."""

    lookback: float | None
    ending: FittedEnd

    def stated_lookback(self, claimed: Any) -> Any:
        """The lookback as a parameter: as it was `claimed`, if that is what it is."""
        if self.lookback is None:
            return None
        with suppress(SeqpressError):
            if isinstance(claimed, str) and self.reading.duration(claimed) == self.lookback:
                return claimed
        if not self.reading.calendar:
            return self.lookback
        days, rest = divmod(self.lookback, DAY)
        return f"{self.lookback / SECOND:f}s" if rest else f"{days:.0f}d"
