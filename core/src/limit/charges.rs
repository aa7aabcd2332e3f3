//! What an answer charged, kept so that it can be corrected or given back, once.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};

use smallstr::SmallString;
use smallvec::SmallVec;

use super::answer::Answer;
use super::engine::Engine;
use super::outage::OnStoreError;
use crate::algorithm::{Action, Charge};
use crate::base::error::Result;
use crate::store::call::Call;
use crate::store::counter::Counter;
use crate::store::operation::{Operation, Operations};

/// Most are one take that is never corrected, and those own no memory besides their own.
pub(crate) struct Charges {
    pub engine: Engine,
    takes: SmallVec<[Taken; 1]>,
    /// For each take. A correction that fails takes its mark back.
    corrected: OnceLock<Arc<[AtomicBool]>>,
}

struct Taken {
    counter: Arc<Counter>,
    /// Long enough for an address or a digest.
    key: SmallString<[u8; 40]>,
    action: Action,
    /// `None` if it was not charged.
    charge: Option<Charge>,
}

impl Taken {
    fn operation(&self) -> Operation<'_> {
        Operation::new(&self.counter, &*self.key, self.action)
    }
}

impl Charges {
    pub(crate) fn new(engine: &Engine, answer: &Answer<'_>) -> Self {
        let was_charged = answer.source.has_counted() && answer.is_admitted();
        let mut takes = SmallVec::new();
        for (Operation { counter, key, action }, outcome) in answer.pairs() {
            let charge = match action {
                Action::Take(take) if was_charged && outcome.fits => Some(outcome.charge(counter.quota(), take)),
                _ => None,
            };
            takes.push(Taken { counter: Arc::clone(counter), key: (**key).into(), action: *action, charge });
        }
        Self { engine: engine.behind(answer.source), takes, corrected: OnceLock::new() }
    }

    /// Every take, charged or not.
    pub(crate) fn operations(&self) -> impl Iterator<Item = Operation<'_>> {
        self.takes.iter().map(Taken::operation)
    }

    /// What each take was charged, if it was.
    pub(crate) fn each(&self) -> impl Iterator<Item = Option<Charge>> {
        self.takes.iter().map(|taken| taken.charge)
    }

    /// The takes that were charged, and that stand as they were.
    pub(crate) fn standing(&self) -> impl Iterator<Item = Operation<'_>> {
        let is_corrected = |index: usize| self.corrected.get().is_some_and(|marks| marks[index].load(SeqCst));
        let takes = self.takes.iter().enumerate();
        takes.filter(move |(index, it)| it.charge.is_some() && !is_corrected(*index)).map(|(_, it)| it.operation())
    }

    /// Corrects each take for which `actual` gives a cost. They stay open to another try only if this one
    /// is sure to have had no effect.
    pub(crate) fn correct(&self, actual: impl Fn(&Operation<'_>) -> Option<u64>) -> Call<()> {
        let marks = || self.corrected.get_or_init(|| self.takes.iter().map(|_| AtomicBool::new(false)).collect());
        let (mut claimed, mut corrections) = (SmallVec::<[_; 4]>::new(), Operations::new());
        for (index, taken) in self.takes.iter().enumerate() {
            let Some((charge, actual)) = taken.charge.zip(actual(&taken.operation())) else { continue };
            if !marks()[index].swap(true, SeqCst) {
                claimed.push(index);
                corrections.extend(charge.correct_to(actual).map(|action| Operation { action, ..taken.operation() }));
            }
        }
        if corrections.is_empty() {
            return Call::DONE;
        }
        let (marks, mode) = (marks().clone(), self.engine.on_store_error);
        self.send(corrections).then(move |result: Result<()>| {
            let Err(error) = result else { return Ok(()) };
            if !error.is_in_doubt() {
                claimed.into_iter().for_each(|index: usize| marks[index].store(false, SeqCst));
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
