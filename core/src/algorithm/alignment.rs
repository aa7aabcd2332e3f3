//! Windows that end on the local clock's round times.

use std::str::FromStr;

use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};

use crate::base::clock::{DAY, Micros, SECOND};
use crate::base::error::{Error, Result};
use crate::base::text::{choose, quote};

/// A span of the calendar. Weeks start on Monday.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CalendarUnit {
    /// From midnight to midnight.
    Day,
    /// From Monday to Monday.
    Week,
    /// From the first of a month to the first of the next.
    Month,
}

impl CalendarUnit {
    /// `day`, `week` or `month`, as [`str::parse`] reads it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Day => "day",
            Self::Week => "week",
            Self::Month => "month",
        }
    }

    pub(crate) fn usual_length(self) -> Micros {
        match self {
            Self::Day => DAY,
            Self::Week => 7 * DAY,
            Self::Month => 30 * DAY,
        }
    }
}

impl FromStr for CalendarUnit {
    type Err = Error;

    fn from_str(word: &str) -> Result<Self> {
        choose("a calendar window", word, &[Self::Day, Self::Week, Self::Month].map(|unit| (unit.name(), unit)))
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Alignment {
    zone: TimeZone,
    /// The zone as it was asked for. `None` is the system's.
    pub zone_name: Option<String>,
    window: Micros,
    pub unit: Option<CalendarUnit>,
}

/// A `TimeZone` has no hash, so its name stands for it.
impl std::hash::Hash for Alignment {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        (&self.zone_name, self.window, self.unit).hash(state);
    }
}

impl Alignment {
    pub(crate) fn new(window: Micros, unit: Option<CalendarUnit>, timezone: Option<&str>) -> Result<Self> {
        let zone = match timezone {
            None => TimeZone::system(),
            Some(name) => TimeZone::get(name.trim()).map_err(|_| {
                Error::config(format!(
                    "timezone {} is not in the time zone database; write a name such as Asia/Seoul",
                    quote(name)
                ))
            })?,
        };
        let zone_name = timezone.and(zone.iana_name()).map(str::to_owned);
        Ok(Self { zone, zone_name, window, unit })
    }

    /// The end of the window that holds `now`.
    pub(crate) fn end_after(&self, now: Micros) -> Micros {
        let end = Timestamp::from_microsecond(now as i64).and_then(|now| match self.unit {
            Some(unit) => self.calendar_end(now, unit),
            None => self.next_multiple(now),
        });
        // Only a date past the year 9999 fails.
        end.map_or(now + self.window, |end| (end.as_microsecond() as Micros).max(now + 1))
    }

    fn calendar_end(&self, now: Timestamp, unit: CalendarUnit) -> Result<Timestamp, jiff::Error> {
        let today = self.zone.to_datetime(now).date();
        let first_of_next = match unit {
            CalendarUnit::Day => today.tomorrow()?,
            CalendarUnit::Week => today.checked_add((7 - today.weekday().to_monday_zero_offset()).days())?,
            CalendarUnit::Month => today.last_of_month().tomorrow()?,
        };
        Ok(first_of_next.to_zoned_datetime(self.zone.clone())?.start_of_day()?.timestamp())
    }

    /// The next instant at which local time reaches a multiple of the window.
    fn next_multiple(&self, now: Timestamp) -> Result<Timestamp, jiff::Error> {
        let in_micros = |offset: jiff::tz::Offset| i64::from(offset.seconds()) * SECOND as i64;
        let window = self.window as i64;
        let multiple_after = |local: i64| local - local.rem_euclid(window) + window;
        let mut offset = in_micros(self.zone.to_offset(now));
        let mut local_end = multiple_after(now.as_microsecond() + offset);
        for transition in self.zone.following(now) {
            let (at, new_offset) = (transition.timestamp().as_microsecond(), in_micros(transition.offset()));
            if local_end - offset < at {
                break;
            }
            if local_end <= at + new_offset {
                return Ok(transition.timestamp());
            }
            // A repeated hour has short windows of its own, but does not start a second day.
            if window <= offset - new_offset {
                local_end = multiple_after(at + new_offset - 1);
            }
            offset = new_offset;
        }
        Timestamp::from_microsecond(local_end - offset)
    }
}
