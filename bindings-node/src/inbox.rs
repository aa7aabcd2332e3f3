//! Calls that wait on Redis. The Redis thread wakes the event loop once for each batch of answers.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::sync::Arc;
use std::vec;

use napi::bindgen_prelude::Function;
use napi::threadsafe_function::ThreadsafeFunctionCallMode;
use napi_derive::napi;
use ratewell::bridge;

use crate::arguments::Arguments;
use crate::convert::{OrThrow, Result};
use crate::handles::{self, Handle};
use crate::results::{self, AnyOutcome};

type Answer = (u64, bridge::Answered<AnyOutcome>);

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
}

/// `deliver` runs when there are answers to [`receive`]. It does not keep the process alive.
#[napi(catch_unwind)]
pub fn open_inbox(deliver: Function<'_, (), ()>) -> napi::Result<Handle> {
    let deliver = deliver.build_threadsafe_function::<()>().weak::<true>().build()?;
    let wake = move || {
        deliver.call((), ThreadsafeFunctionCallMode::NonBlocking);
    };
    let (unread, tickets) = Default::default();
    Ok(handles::hold(Inbox { answers: Arc::new(bridge::Inbox::new(wake)), unread, tickets }))
}

#[napi(catch_unwind)]
pub fn send(inbox: Handle) -> Result<()> {
    let inbox = handles::get::<Inbox>(inbox)?;
    let (answers, number) = (inbox.answers.clone(), LAST_NUMBER.get());
    if let Some(pending) = UNSENT.take() {
        let ticket = pending.submit(move |reply| answers.push((number, reply)));
        inbox.tickets.borrow_mut().insert(number, ticket);
    }
    Ok(())
}

#[napi(catch_unwind)]
pub fn withdraw(inbox: Handle, number: f64) -> Result<()> {
    handles::get::<Inbox>(inbox)?.tickets.borrow_mut().remove(&(number as u64));
    Ok(())
}

/// Takes the answers that have arrived, and says how many there are to [`receive`].
#[napi(catch_unwind)]
pub fn collect(inbox: Handle) -> Result<u32> {
    let inbox = handles::get::<Inbox>(inbox)?;
    let answers = inbox.answers.take();
    let count = answers.len() as u32;
    inbox.unread.replace(answers.into_iter());
    Ok(count)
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
