//! Calls that wait on Redis. `inbox.ts` is the other end.
//!
//! Under Node the event loop reads their answers itself. Those that another thread hears wake it once for each batch.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::vec;

use napi::Env;
use napi::bindgen_prelude::Function;
use napi::threadsafe_function::ThreadsafeFunctionCallMode;
use napi_derive::napi;
use ratewell::bridge::{self, EventLoop};
use slab::Slab;

use crate::arguments::Arguments;
use crate::convert::{OrThrow, Result};
use crate::handles::{self, Handle};
use crate::results::{self, AnyOutcome, Field};

type Answer = (usize, ratewell::Result<AnyOutcome>);

struct Inbox {
    answers: Arc<bridge::Inbox<Answer>>,
    unread: RefCell<vec::IntoIter<Answer>>,
    /// By the call's number, which a withdrawn call keeps until it too has its answer.
    tickets: RefCell<Slab<Option<bridge::Ticket>>>,
    event_loop: Option<Rc<EventLoop>>,
}

impl Inbox {
    fn needs_flush(&self) -> bool {
        self.event_loop.as_ref().is_some_and(|it| it.has_gathered() || it.expects_answer())
    }
}

/// `deliver` runs when there may be answers to [`receive`]. It does not keep the process alive.
#[napi(catch_unwind)]
#[cfg_attr(not(unix), allow(unused_variables))]
pub fn open_inbox(env: &Env, deliver: Function<'_, (), ()>, has_libuv: bool) -> napi::Result<Handle> {
    let event_loop = has_libuv.then(EventLoop::new).and_then(|made| made.ok()).map(Rc::new);
    #[cfg(unix)]
    let event_loop = event_loop.filter(|it| crate::watch::watch(env, it.descriptor(), it.clone(), &deliver).is_some());
    let deliver = deliver.build_threadsafe_function::<()>().weak::<true>().build()?;
    let wake = move || {
        deliver.call((), ThreadsafeFunctionCallMode::NonBlocking);
    };
    let (answers, (unread, tickets)) = (Arc::new(bridge::Inbox::new(wake)), Default::default());
    Ok(handles::hold(Inbox { answers, unread, tickets, event_loop }))
}

/// Sends the pending call, and writes its number.
pub fn send(mut arguments: Arguments<'_>) -> Result<Option<String>> {
    // In a worker that is being terminated, napi's functions do nothing, and the array still shows an earlier call.
    let Some(pending) = results::take_unsent() else { return Ok(None) };
    let inbox = handles::get::<Inbox>(arguments.word())?;
    let (answers, number) = (inbox.answers.clone(), inbox.tickets.borrow().vacant_key());
    let deliver = move |result| answers.push((number, result));
    let ticket = match &inbox.event_loop {
        Some(event_loop) => event_loop.submit(pending, deliver),
        None => pending.submit(deliver),
    };
    results::set(Field::Call, inbox.tickets.borrow_mut().insert(Some(ticket)) as f64);
    results::set(Field::NeedsFlush, inbox.needs_flush());
    Ok(None)
}

#[napi(catch_unwind)]
pub fn withdraw(inbox: Handle, number: u32) -> Result<()> {
    handles::get::<Inbox>(inbox)?.tickets.borrow_mut()[number as usize] = None;
    Ok(())
}

/// Says whether it is due again in the loop's next turn.
#[napi(catch_unwind)]
pub fn flush(inbox: Handle) -> Result<bool> {
    let inbox = handles::get::<Inbox>(inbox)?;
    inbox.event_loop.iter().for_each(|event_loop| event_loop.flush());
    Ok(inbox.needs_flush())
}

/// Writes the next answer with its call's number, unless there is none or the call was withdrawn.
pub fn receive(mut arguments: Arguments<'_>) -> Result<Option<String>> {
    let inbox = handles::get::<Inbox>(arguments.word())?;
    let mut unread = inbox.unread.borrow_mut();
    if unread.len() == 0 {
        *unread = inbox.answers.take_after(|| inbox.event_loop.iter().for_each(|it| it.receive())).into_iter();
    }
    let answer = unread.next().filter(|&(number, _)| inbox.tickets.borrow_mut().remove(number).is_some());
    results::write(|results| {
        results.set(Field::HasAnswers, unread.len() > 0);
        results.set(Field::Call, answer.as_ref().map_or(-1.0, |&(number, _)| number as f64));
        answer.map_or(Ok(None), |(_, result)| result.or_throw()?(results))
    })
}
