//! Calls that wait on Redis. `inbox.ts` is the other end.
//!
//! Under Node the event loop reads their answers from sockets that the core lends it. Those that come by the Redis
//! thread wake the loop once for each batch.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::sync::Arc;
use std::vec;

use napi::bindgen_prelude::Function;
use napi::threadsafe_function::ThreadsafeFunctionCallMode;
use napi_derive::napi;
use ratewell::bridge::{self, Lines};

use crate::arguments::Arguments;
use crate::convert::{OrThrow, Result};
use crate::handles::{self, Handle};
use crate::results::{self, AnyOutcome, Field};

type Answer = (u64, bridge::Answered<AnyOutcome>);

#[napi]
pub const LOOK_INTERVAL_MS: u32 = Lines::LOOK_INTERVAL.as_millis() as u32;
#[napi]
pub const LAST_LOOK_MS: u32 = Lines::LAST_LOOK.as_millis() as u32;

thread_local! {
    static LAST_NUMBER: Cell<u64> = const { Cell::new(0) };
    static UNSENT: Cell<Option<bridge::Pending<AnyOutcome>>> = const { Cell::new(None) };
}

/// Keeps a call for [`send`], which comes next, and gives it its number.
pub fn keep(pending: bridge::Pending<AnyOutcome>) -> f64 {
    UNSENT.set(Some(pending));
    LAST_NUMBER.set(LAST_NUMBER.get() + 1);
    LAST_NUMBER.get() as f64
}

struct Inbox {
    answers: Arc<bridge::Inbox<Answer>>,
    unread: RefCell<vec::IntoIter<Answer>>,
    tickets: RefCell<HashMap<u64, bridge::Ticket>>,
    reads_sockets: bool,
    lines: RefCell<Lines>,
    /// Those that JavaScript was last told to read.
    sockets: RefCell<Vec<u32>>,
}

impl Inbox {
    /// Works the lines, and writes what they need next.
    fn with_lines<T>(&self, work: impl FnOnce(&mut Lines) -> T) -> T {
        let mut lines = self.lines.borrow_mut();
        let result = work(&mut lines);
        results::set(Field::HasGathered, lines.has_gathered());
        results::set(Field::HasOtherSockets, !lines.sockets().eq(self.sockets.borrow().iter().copied()));
        result
    }
}

/// `deliver` runs when there are answers to [`collect`]. It does not keep the process alive.
#[napi(catch_unwind)]
pub fn open_inbox(deliver: Function<'_, (), ()>, reads_sockets: bool) -> napi::Result<Handle> {
    let deliver = deliver.build_threadsafe_function::<()>().weak::<true>().build()?;
    let wake = move || {
        deliver.call((), ThreadsafeFunctionCallMode::NonBlocking);
    };
    let (answers, (unread, tickets, lines, sockets)) = (Arc::new(bridge::Inbox::new(wake)), Default::default());
    Ok(handles::hold(Inbox { answers, unread, tickets, reads_sockets: reads_sockets && cfg!(unix), lines, sockets }))
}

pub fn send(mut arguments: Arguments<'_>) -> Result<Option<String>> {
    let inbox = handles::get::<Inbox>(arguments.word())?;
    let (answers, number) = (inbox.answers.clone(), LAST_NUMBER.get());
    if let Some(pending) = UNSENT.take() {
        let submit = || pending.submit(move |reply| answers.push((number, reply)));
        let ticket = inbox.with_lines(|lines| if inbox.reads_sockets { lines.carry(submit) } else { submit() });
        inbox.tickets.borrow_mut().insert(number, ticket);
    }
    Ok(None)
}

#[napi(catch_unwind)]
pub fn withdraw(inbox: Handle, number: f64) -> Result<()> {
    handles::get::<Inbox>(inbox)?.tickets.borrow_mut().remove(&(number as u64));
    Ok(())
}

#[napi(catch_unwind)]
pub fn flush(inbox: Handle) -> Result<()> {
    handles::get::<Inbox>(inbox)?.with_lines(Lines::flush);
    Ok(())
}

#[napi(catch_unwind)]
pub fn look_at_the_time(inbox: Handle) -> Result<bool> {
    Ok(handles::get::<Inbox>(inbox)?.with_lines(Lines::look_at_the_time))
}

#[napi(object, object_from_js = false)]
pub struct LentSocket {
    pub number: u32,
    /// Given the first time that it is listed, for JavaScript to close.
    pub fd: Option<i32>,
}

/// The sockets to read from now on.
#[napi(catch_unwind)]
pub fn sockets(inbox: Handle) -> Result<Vec<LentSocket>> {
    let inbox = handles::get::<Inbox>(inbox)?;
    let mut lines = inbox.lines.borrow_mut();
    inbox.sockets.replace(lines.sockets().collect());
    let lend = |&number| LentSocket { number, fd: lines.descriptor(number) };
    Ok(inbox.sockets.borrow().iter().map(lend).collect())
}

/// Takes the answers that have arrived, with those in what was read from a socket, and writes how many there are to
/// [`receive`].
pub fn collect(mut arguments: Arguments<'_>) -> Result<Option<String>> {
    let inbox = handles::get::<Inbox>(arguments.word())?;
    let answers = inbox.answers.take_after(|| {
        inbox.with_lines(|lines| {
            if let Some(socket) = arguments.optional_word() {
                lines.receive(socket, arguments.bytes());
            }
        });
    });
    results::set(Field::Answers, answers.len() as f64);
    inbox.unread.replace(answers.into_iter());
    Ok(None)
}

/// Writes the next answer with its call's number. That of a withdrawn call is dropped.
pub fn receive(mut arguments: Arguments<'_>) -> Result<Option<String>> {
    let inbox = handles::get::<Inbox>(arguments.word())?;
    let answer = inbox.unread.borrow_mut().next();
    match answer.filter(|(number, _)| inbox.tickets.borrow_mut().remove(number).is_some()) {
        Some((number, reply)) => {
            let result = reply.finish();
            results::write(number as f64, |results| result.or_throw()?(results))
        }
        None => results::write(0.0, |_| Ok(None)),
    }
}
