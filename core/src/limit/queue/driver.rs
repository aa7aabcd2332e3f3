//! This process's scheduler, and the running of its effects.
//!
//! One thread at a time runs them, in their order, with the lock let go of. So takes reach the store and callers are
//! woken in the order that was decided, and an effect may itself lead to an event.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use super::ask;
use super::forecast::is_leaky;
use super::key::key_id;
use super::lane::Effect;
use super::order::LaneId;
use super::scheduler::Scheduler;
use crate::algorithm::Action;
use crate::algorithm::lesson::{Lesson, News};
use crate::base::lock;
use crate::base::per_process::PerProcess;
use crate::limit::changes;
use crate::limit::hold::guard::Hold;
use crate::limit::hold::timer::{JobId, Timer};
use crate::store::handle::Store;
use crate::store::operation::Operation;

#[derive(Default)]
pub(super) struct Driver {
    state: Mutex<DriverState>,
    /// Lets callers pass the lock by while nobody waits.
    has_lanes: AtomicBool,
}

#[derive(Default)]
struct DriverState {
    scheduler: Scheduler,
    alarms: HashMap<LaneId, JobId>,
    is_running: bool,
}

impl Driver {
    /// A forked child has one of its own, in which none of the parent's callers wait.
    #[inline]
    pub(super) fn of_this_process() -> &'static Self {
        static DRIVER: PerProcess<Driver> = PerProcess::new();
        DRIVER.get_or_init(|| {
            changes::listen(note_change);
            Self::default()
        })
    }

    #[inline]
    pub(super) fn has_lanes(&self) -> bool {
        self.has_lanes.load(Relaxed)
    }

    /// Tells the scheduler of an event, and runs the effects, unless another thread is doing so.
    pub(super) fn with<T>(&'static self, event: impl FnOnce(&mut Scheduler) -> T) -> T {
        let mut state = lock(&self.state);
        let result = event(&mut state.scheduler);
        self.has_lanes.store(!state.scheduler.is_empty(), Relaxed);
        if std::mem::replace(&mut state.is_running, true) {
            return result;
        }
        while let Some(effect) = state.scheduler.shared.effects.pop_front() {
            drop(state);
            self.run(effect);
            state = lock(&self.state);
        }
        state.is_running = false;
        result
    }

    fn run(&'static self, effect: Effect) {
        match effect {
            Effect::Ask(target, ask) => {
                let call = target.ask(ask.cost.clone(), ask.lead, &ask.claims);
                call.detach(move |reply| self.with(|scheduler| scheduler.hear(&ask, reply)));
            }
            Effect::Withdraw(engine, claims) => ask::withdraw(&engine, claims),
            Effect::GiveBack { hold, has_drained } => give_back(&hold, has_drained),
            Effect::Wake(wake) => wake(),
            Effect::Alarm(lane, after) => {
                let timer = Timer::of_this_process();
                let due = after.and_then(|after| Instant::now().checked_add(after));
                let next = due.map(|due| timer.schedule(due, move || self.with(|scheduler| scheduler.ring(lane))));
                let alarms = &mut lock(&self.state).alarms;
                let replaced = match next {
                    Some(next) => alarms.insert(lane, next),
                    None => alarms.remove(&lane),
                };
                replaced.into_iter().for_each(|replaced| timer.cancel(replaced));
            }
            Effect::Close(target) => drop(target),
        }
    }
}

pub(super) fn give_back(hold: &Hold, has_drained: bool) {
    hold.begin_cancel(|take| !(has_drained && is_leaky(take.counter.quota()))).forget();
}

fn note_change(store: &Store, operation: &Operation<'_>) {
    let driver = Driver::of_this_process();
    if driver.has_lanes() {
        let key = key_id(store, operation);
        driver.with(|scheduler| match operation.action {
            Action::Block(_) | Action::Learn(Lesson { news: News::Refusal { .. }, .. }) => {
                scheduler.note_change(key, true)
            }
            // Each answer is a lesson, and only a key that has refused is worth another round trip for it.
            Action::Learn(_)
                if scheduler.shared.keys.get(&key).and_then(|it| it.reading).is_none_or(|it| it.outcome.fits) => {}
            _ => scheduler.note_change(key, false),
        });
    }
}
