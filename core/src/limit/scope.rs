//! Which limits are the same limit.
//!
//! On a given store a counter goes by its id alone. All limits with no store count in one table, which a
//! server's workers share, and there a [`Scope`] keeps them apart. It follows from what the user wrote and
//! where, so that each worker arrives at the same one.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::place::Place;
use super::stack::Stack;
use crate::base::clock;
use crate::base::error::{Error, Result};
use crate::base::registry::Registry;
use crate::base::text::number_digest;
use crate::os::family;
use crate::store::backend::Backend;
use crate::store::counter::Counter;
use crate::store::handle::Store;
use crate::store::local::default;
use crate::store::records::record::App;

/// The limits that this process has made, other than named ones.
static MADE: Registry<Made> = Registry::new();

struct Made {
    place: Place,
    times: AtomicU64,
    /// For the line that makes an app: whether one of its apps has met a request.
    has_served: AtomicBool,
    /// Which copy of the app in this process made it. Each of Node's threads runs one.
    member: u64,
    /// The store that was given. While this is kept, no other store can have its address.
    store: Option<Weak<dyn Backend>>,
}

/// Empties every default store of this process, puts its clock back, and forgets which limiters were made. It is for
/// tests.
///
/// ```
/// let limiter = ratewell::Limiter::new("1/hour")?;
/// assert!(limiter.take("user1", 1)?.allowed());
/// ratewell::reset_all();
/// assert!(limiter.take("user1", 1)?.allowed());
/// # Ok::<(), ratewell::Error>(())
/// ```
pub fn reset_all() {
    MADE.retain(|made| made.member != family::thread_member());
    default::empty();
}

/// Moves the clock of every default store of this process forward, until [`reset_all`]. It is for tests.
///
/// ```
/// let limiter = ratewell::Limiter::new("1/hour")?;
/// assert!(limiter.take("user1", 1)?.allowed());
/// ratewell::advance_all(std::time::Duration::from_secs(3600));
/// assert!(limiter.take("user1", 1)?.allowed());
/// # Ok::<(), ratewell::Error>(())
/// ```
pub fn advance_all(by: Duration) {
    default::advance(clock::micros(by));
}

/// What a limit is, as messages call it. Limits of two kinds have keys of two kinds, and so never clash.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Kind {
    Limiter,
    Middleware,
    App,
}

/// What is mixed into the fingerprints of a limit's counters.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Scope {
    named: u128,
    unnamed: u128,
}

impl Scope {
    /// For a limiter, or a middleware that is identified as one: a name owns its counters in the whole process.
    pub(crate) fn of_limiter(kind: Kind, place: Option<&Place>, stack: &Stack, store: &Store) -> Result<Self> {
        if store.is_default() {
            return Ok(Self { named: 0, unnamed: by_place(kind, place, stack) });
        }
        place.map_or(Ok(()), |place| claim_numbers(kind, place, stack, store)).map(|()| Self::default())
    }

    /// For a gate with no store, which has one of its own. Its named policies go by the file that made it and by
    /// its config's, so that their usage outlives an edit of either. A second app in that file goes by its place,
    /// and one of a factory's by its [number](numbered) too.
    pub(crate) fn of_app(place: Option<&Place>, config: &str, stack: &Stack) -> Self {
        let named = place.map_or_else(unique, |place| {
            let file = number_digest(&format!("{}\0{config}", place.file));
            let earlier = record(file ^ place.copy, place, None);
            let of_line = record(file ^ line_of(place), place, None);
            record(line_of(place), place, None);
            let first_of_line = match MADE.get(own(file ^ place.copy)) {
                _ if earlier == 0 => file,
                _ if !family::is_worker() => unique(),
                Some(first) if first.place != *place => file ^ number_digest(&place.to_string()),
                _ => file,
            };
            numbered(first_of_line, of_line, place).unwrap_or(first_of_line)
        });
        Self { named, unnamed: by_place(Kind::App, place, stack) }
    }

    /// `counter` as it counts in `store`.
    pub(crate) fn applied(self, counter: &Arc<Counter>, store: &Store) -> Arc<Counter> {
        counter.in_scope(if store.is_default() { self.of(counter) } else { 0 })
    }

    pub(crate) fn of(self, counter: &Counter) -> u128 {
        if counter.is_named() { self.named } else { self.unnamed }
    }

    /// Whose blocks and overrides a limit of this name has. With no store, they are kept apart as its counters are.
    pub(crate) fn app(self, name: Option<&str>, store: &Store) -> App {
        let own = if self.named != 0 || name.is_some() { self.named } else { self.unnamed };
        App::new(name, if store.is_default() { own } else { 0 })
    }

    pub(crate) fn applied_to_all(self, stack: &Stack, store: &Store) -> Stack {
        stack.iter().map(|counter| self.applied(counter, store)).collect()
    }
}

/// Takes back the record of a limiter with no store, which is being given one before it is used.
pub(crate) fn withdraw(place: &Place, stack: &Stack) {
    if let Some(made) = MADE.get(own(origin(Kind::Limiter, place, stack))) {
        made.times.update(Relaxed, Relaxed, |times| times.saturating_sub(1));
    }
}

fn by_place(kind: Kind, place: Option<&Place>, stack: &Stack) -> u128 {
    let Some(place) = place else { return unique() };
    let has_unnamed = unnamed(stack).next().is_some();
    // A named limiter may be made for each call, so it leaves no record.
    if matches!(kind, Kind::Limiter) && !has_unnamed {
        return 0;
    }
    let origin = origin(kind, place, stack);
    let earlier = record(origin ^ place.copy, place, None);
    if let Some(numbered) =
        numbered(origin, earlier, place).filter(|_| matches!(kind, Kind::App) && family::is_worker())
    {
        return numbered;
    }
    // Tests make an app for each case, and each is meant to start afresh.
    if earlier == 1 && has_unnamed && (family::is_worker() || !matches!(kind, Kind::App)) {
        ask_for_name(place, stack);
    }
    if earlier == 0 || family::is_worker() { origin } else { unique() }
}

/// The scope of an app that one line makes after so many `earlier` ones. Every worker starts up in the same order. But
/// once one of them has met a request, the next may be made for a request too, and must not be a fresh allowance.
fn numbered(first: u128, earlier: u64, place: &Place) -> Option<u128> {
    let is_starting = MADE.get(own(line_of(place))).is_some_and(|made| !made.has_served.load(Relaxed));
    (earlier > 0 && is_starting).then(|| first ^ number_digest(&earlier.to_string()))
}

/// An app that was made at `place` has met its first request.
pub(crate) fn note_serving(place: &Place) {
    MADE.get(own(line_of(place))).into_iter().for_each(|made| made.has_served.store(true, Relaxed));
}

fn line_of(place: &Place) -> u128 {
    number_digest(&format!("line\0{place}")) ^ place.copy
}

/// On a given store, equal numbers are one counter. From two places, that is an accident.
fn claim_numbers(kind: Kind, place: &Place, stack: &Stack, store: &Store) -> Result<()> {
    let backend = store.identity();
    let key_of =
        |counter: &Counter| number_digest(&format!("{kind:?}\0{:p}\0{}", backend.as_ptr().cast::<()>(), counter.id));
    for counter in unnamed(stack) {
        if let Some(other) = MADE.get(own(key_of(counter))).filter(|made| made.place.to_string() != place.to_string()) {
            return Err(Error::config(format!(
                "the limits made at {} and at {place} both have {} on one store, and would use up each other's \
                 allowance; give each a name, or the same name if they are meant to share",
                other.place,
                counter.policy.rate(),
            )));
        }
    }
    let earlier = unnamed(stack).map(|counter| record(key_of(counter), place, Some(backend.clone())));
    if earlier.max() == Some(1) {
        ask_for_name(place, stack);
    }
    Ok(())
}

fn ask_for_name(place: &Place, stack: &Stack) {
    let rates: Vec<_> = unnamed(stack).map(|counter| counter.policy.rate()).collect();
    tracing::error!(
        "the limit {} was made again at {place}, and has no name. Under workers or on a given store, all that are made \
         there are one limit; in a lone process each starts afresh. Make it once, or give it a name: one name if they \
         are the same limit, and a name each if they are not",
        rates.join("; ")
    );
}

/// Counts one more making of `key`, and says how many came before.
fn record(key: u128, place: &Place, store: Option<Weak<dyn Backend>>) -> u64 {
    let made = MADE.get(own(key)).unwrap_or_else(|| {
        let made = Arc::new(Made {
            place: place.clone(),
            times: 0.into(),
            has_served: false.into(),
            member: family::thread_member(),
            store,
        });
        MADE.get_or_insert(own(key), made, |made| made.store.as_ref().is_none_or(|store| store.strong_count() > 0))
    });
    made.times.fetch_add(1, Relaxed)
}

fn own(key: u128) -> u128 {
    key ^ u128::from(family::thread_member())
}

fn origin(kind: Kind, place: &Place, stack: &Stack) -> u128 {
    number_digest(&unnamed(stack).fold(format!("{kind:?}\0{place}"), |text, counter| text + "\0" + &counter.id))
}

fn unnamed(stack: &Stack) -> impl Iterator<Item = &Counter> {
    stack.iter().map(|counter| &**counter).filter(|counter| !counter.is_named())
}

/// A scope that no other limit of any process has. A forked child inherits it with the limit.
fn unique() -> u128 {
    static MADE: AtomicU64 = AtomicU64::new(0);
    number_digest(&format!("{}\0{}", std::process::id(), MADE.fetch_add(1, Relaxed)))
}
