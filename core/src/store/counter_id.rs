//! What names a counter in a store. Its text is part of the stored format:
//! `name:algorithm:window`, or `:algorithm:window:limit:burst` without a name, and then any `@mark`s.

use std::fmt;
use std::ops::Deref;

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

use crate::algorithm::{Algorithm, Quota};
use crate::base::text::bounded_key;
use crate::policy::definition::Policy;
use crate::policy::duration::{format_duration, parse_duration};

/// What separates the parts, and so is escaped within them.
const SYNTAX: &AsciiSet = &CONTROLS.add(b' ').add(b'%').add(b':').add(b'@').add(b'{').add(b'}');
/// The last mark of an address ceiling, before its own algorithm.
const CEILING: &str = "ceiling-";
const SHADOW: &str = "shadow";
/// The limit that stands in for an unknown one. A bucket drains no slower, so its usage is never understated.
const UNKNOWN_LIMIT: u64 = 1;

/// Counters with equal ids share their keys.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct CounterId {
    text: String,
    /// `None` if it is no policy's, like that of a queue's claims.
    pub parts: Option<Box<Parts>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Parts {
    pub name: Option<String>,
    pub shape: Shape,
    /// The limit and the capacity, if there is no name.
    pub numbers: Option<(u64, u64)>,
    /// An endpoint, or whatever else tells twins apart.
    pub marks: Vec<String>,
    /// Its own algorithm, if it is the address ceiling of the counter that the other fields describe.
    pub ceiling: Option<Algorithm>,
}

/// Only counters of one shape can read each other's values.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Shape {
    algorithm: Algorithm,
    /// A span or a calendar unit. Slots have none, since a change of their lease must not free them.
    window: Option<String>,
    zone: Option<String>,
}

impl Parts {
    pub(crate) fn new(name: Option<&str>, quota: &Quota) -> Self {
        let alignment = quota.alignment.as_deref();
        let unit = alignment.and_then(|alignment| alignment.unit).map(|unit| unit.name().to_owned());
        let shape = Shape {
            algorithm: quota.algorithm,
            window: (!quota.holds_slots()).then(|| unit.unwrap_or_else(|| format_duration(quota.window))),
            zone: alignment.map(|alignment| alignment.zone_name.as_deref().unwrap_or("local").to_owned()),
        };
        let numbers = name.is_none().then_some((quota.limit, quota.capacity));
        Self { name: name.map(|name| bounded_key(name).into_owned()), shape, numbers, marks: Vec::new(), ceiling: None }
    }

    pub(crate) fn mark(&mut self, mark: &str) {
        self.marks.push(bounded_key(mark).into_owned());
    }

    fn read(text: &str) -> Option<Self> {
        let unescape = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let algorithm_named = |word: &str| Algorithm::ALL.iter().copied().find(|algorithm| algorithm.name() == word);
        let mut marks = text.split('@');
        let mut fields = marks.next()?.split(':');
        let (name, algorithm) = (fields.next()?, algorithm_named(fields.next()?)?);
        let window = if algorithm == Algorithm::Concurrent { None } else { Some(fields.next()?) };
        let (window, zone) =
            window.and_then(|it| it.split_once('~')).map_or((window, None), |(it, zone)| (Some(it), Some(zone)));
        let numbers = match (name, &fields.map(|it| it.parse().ok()).collect::<Option<Vec<u64>>>()?[..]) {
            ("", &[limit]) => Some((limit, limit)),
            ("", &[limit, capacity]) => Some((limit, capacity)),
            ("", _) | (_, [_, ..]) => return None,
            (_, []) => None,
        };
        let mut marks: Vec<_> = marks.map(unescape).collect();
        let ceiling = marks.last().and_then(|last| algorithm_named(last.strip_prefix(CEILING)?));
        marks.truncate(marks.len() - usize::from(ceiling.is_some()));
        let shape = Shape { algorithm, window: window.map(str::to_owned), zone: zone.map(unescape) };
        Some(Self { name: (!name.is_empty()).then(|| unescape(name)), shape, numbers, marks, ceiling })
    }

    /// A policy that reads this counter's values. `numbers` are the limit and the capacity, if they are known.
    pub(crate) fn policy(&self, numbers: Option<(u64, u64)>) -> Option<Policy> {
        let (limit, capacity) = numbers.unwrap_or((UNKNOWN_LIMIT, UNKNOWN_LIMIT));
        let Shape { algorithm, window, zone } = &self.shape;
        let plain = |window| Policy::new(self.ceiling.unwrap_or(*algorithm), limit, parse_duration("window", window)?);
        let named_zone = zone.as_deref().filter(|zone| *zone != "local");
        let policy = match window.as_deref() {
            None => Policy::concurrent(limit),
            Some(window) if zone.is_none() => plain(window),
            Some(window) => match window.parse() {
                Ok(unit) => Policy::calendar(limit, unit, named_zone),
                Err(_) => plain(window).and_then(|policy| policy.align(named_zone)),
            },
        };
        Some(policy.ok()?.burst(capacity).ok()?.shadow(self.marks.iter().any(|mark| mark == SHADOW)))
    }

    /// What to call the counter: its name or its rate, and its marks.
    pub(crate) fn label(&self) -> Option<String> {
        let rate = || Some(self.policy(self.numbers)?.rate());
        let marks = self.marks.iter().filter(|mark| *mark != SHADOW).cloned().collect::<Vec<_>>().join(", ");
        let label = match (&self.name, marks.is_empty()) {
            (Some(name), true) => name.clone(),
            (Some(name), false) => format!("{name} ({marks})"),
            (None, true) => rate()?,
            (None, false) => format!("{marks} ({})", rate()?),
        };
        Some(if self.ceiling.is_some() { label + " (address ceiling)" } else { label })
    }
}

impl fmt::Display for Parts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, shape: Shape { algorithm, window, zone }, numbers, marks, ceiling } = self;
        let escape = |text| utf8_percent_encode(text, SYNTAX);
        write!(f, "{}:{}", escape(name.as_deref().unwrap_or_default()), algorithm.name())?;
        window.iter().try_for_each(|window| write!(f, ":{window}"))?;
        zone.iter().try_for_each(|zone| write!(f, "~{}", escape(zone)))?;
        match *numbers {
            Some((limit, capacity)) if limit == capacity => write!(f, ":{limit}")?,
            Some((limit, capacity)) => write!(f, ":{limit}:{capacity}")?,
            None => {}
        }
        marks.iter().try_for_each(|mark| write!(f, "@{}", escape(mark)))?;
        ceiling.iter().try_for_each(|algorithm| write!(f, "@{CEILING}{}", algorithm.name()))
    }
}

impl CounterId {
    /// That of the counter's address ceiling, whose `algorithm` may be another, and so its stored value.
    pub(crate) fn with_ceiling(&self, algorithm: Algorithm) -> Self {
        self.parts.clone().map_or_else(|| self.clone(), |parts| Parts { ceiling: Some(algorithm), ..*parts }.into())
    }

    pub(crate) fn is_ceiling(&self) -> bool {
        self.parts.as_ref().is_some_and(|parts| parts.ceiling.is_some())
    }

    /// Whether it goes by a name, and not by its numbers.
    pub(crate) fn is_named(&self) -> bool {
        self.parts.as_ref().is_none_or(|parts| parts.name.is_some())
    }
}

impl From<Parts> for CounterId {
    fn from(parts: Parts) -> Self {
        Self { text: parts.to_string(), parts: Some(Box::new(parts)) }
    }
}

/// One that is no policy's, or that was read from a store.
impl<Text: AsRef<str>> From<Text> for CounterId {
    fn from(text: Text) -> Self {
        Self { parts: Parts::read(text.as_ref()).map(Box::new), text: text.as_ref().to_owned() }
    }
}

impl Deref for CounterId {
    type Target = str;

    fn deref(&self) -> &str {
        &self.text
    }
}

impl fmt::Display for CounterId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
