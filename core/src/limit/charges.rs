//! What an answer charged, kept so that it can be corrected or given back, once.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use smallvec::SmallVec;

use super::answer::Answer;
use super::engine::Engine;
use super::outage::OnStoreError;
use crate::algorithm::{Action, Charge};
use crate::base::error::Result;
use crate::store::call::Call;
use crate::store::operation::{Operation, Operations};

pub(crate) struct Charges {
    pub engine: Engine,
    takes: SmallVec<[Taken; 1]>,
}

struct Taken {
    operation: Operation<'static>,
    /// `None` if it was not charged.
    charge: Option<Charge>,
    is_corrected: AtomicBool,
}

impl Charges {
    pub(crate) fn new(engine: &Engine, answer: &Answer<'_>) -> Arc<Self> {
        let was_charged = answer.source.has_counted() && answer.is_admitted();
        let takes = answer.pairs().map(|(operation, outcome)| Taken {
            operation: operation.clone().into_owned(),
            charge: match &operation.action {
                Action::Take(take) if was_charged && outcome.fits => {
                    Some(outcome.charge(operation.counter.quota(), take))
                }
                _ => None,
            },
            is_corrected: AtomicBool::new(false),
        });
        let mut charges = Self { engine: engine.behind(answer.source), takes: SmallVec::new() };
        takes.for_each(|taken| charges.takes.push(taken));
        Arc::new(charges)
    }

    /// Every take, charged or not.
    pub(crate) fn operations(&self) -> impl Iterator<Item = &Operation<'static>> {
        self.takes.iter().map(|taken| &taken.operation)
    }

    /// What each take was charged, if it was.
    pub(crate) fn each(&self) -> impl Iterator<Item = Option<Charge>> {
        self.takes.iter().map(|taken| taken.charge)
    }

    /// The takes that were charged, and that stand as they were.
    pub(crate) fn standing(&self) -> impl Iterator<Item = &Operation<'static>> {
        let stands = |taken: &&Taken| taken.charge.is_some() && !taken.is_corrected.load(SeqCst);
        self.takes.iter().filter(stands).map(|taken| &taken.operation)
    }

    /// Corrects each take for which `actual` gives a cost. They stay open to another try only if this one
    /// is sure to have had no effect.
    pub(crate) fn correct(self: &Arc<Self>, actual: impl Fn(&Operation<'_>) -> Option<u64>) -> Call<()> {
        let (mut claimed, mut corrections) = (SmallVec::<[_; 4]>::new(), Operations::new());
        for (index, taken) in self.takes.iter().enumerate() {
            let Some((charge, actual)) = taken.charge.zip(actual(&taken.operation)) else { continue };
            if !taken.is_corrected.swap(true, SeqCst) {
                claimed.push(index);
                let Operation { counter, key, .. } = &taken.operation;
                corrections.extend(charge.correct_to(actual).map(|action| Operation::new(counter, &**key, action)));
            }
        }
        if corrections.is_empty() {
            return Call::DONE;
        }
        let (charges, mode) = (self.clone(), self.engine.on_store_error);
        self.send(corrections).then(move |result: Result<()>| {
            let Err(error) = result else { return Ok(()) };
            if !error.is_in_doubt() {
                claimed.into_iter().for_each(|index: usize| charges.takes[index].is_corrected.store(false, SeqCst));
            }
            if error.is_store_failure() && mode != OnStoreError::Raise { Ok(()) } else { Err(error) }
        })
    }

    /// Fails unless the store has them, or the fallback does and the store will.
    fn send(&self, corrections: Operations<'_>) -> Call<()> {
        match self.engine.on_store_error {
            OnStoreError::Local => self.engine.run(corrections, |_, _| ()),
            _ => self.engine.strict().run(corrections, |_, _| ()),
        }
    }
}
