//! What an answer charged, kept so that it can be corrected or given back, once.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::SeqCst};

use smallvec::SmallVec;

use super::answer::{Answer, Source};
use super::engine::Engine;
use super::outage::OnStoreError;
use crate::algorithm::{Action, Charge};
use crate::store::call::Call;
use crate::store::operation::{Operation, Operations};

/// How far a take's correction has got.
const OPEN: u8 = 0;
/// The store was failing, so only this host has it, and it may be tried again.
const ON_FALLBACK: u8 = 1;
const CLOSED: u8 = 2;

pub(crate) struct Charges {
    pub engine: Engine,
    source: Source,
    takes: SmallVec<[Taken; 1]>,
}

struct Taken {
    operation: Operation<'static>,
    /// `None` if it was not charged.
    charge: Option<Charge>,
    stage: AtomicU8,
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
            stage: AtomicU8::new(OPEN),
        });
        Arc::new(Self { engine: engine.clone(), source: answer.source, takes: takes.collect() })
    }

    /// Every take, charged or not.
    pub(crate) fn operations(&self) -> impl Iterator<Item = &Operation<'static>> {
        self.takes.iter().map(|taken| &taken.operation)
    }

    /// The takes that were charged, and that stand as they were.
    pub(crate) fn standing(&self) -> impl Iterator<Item = &Operation<'static>> {
        let stands = |taken: &&Taken| taken.charge.is_some() && taken.stage.load(SeqCst) == OPEN;
        self.takes.iter().filter(stands).map(|taken| &taken.operation)
    }

    /// Corrects each take for which `actual` gives a cost. If the store fails, they stay open to another try.
    pub(crate) fn correct(self: &Arc<Self>, actual: impl Fn(&Operation<'_>) -> Option<u64>) -> Call<()> {
        let (mut claimed, mut corrections) = (SmallVec::<[_; 4]>::new(), Operations::new());
        for (index, taken) in self.takes.iter().enumerate() {
            let Some((charge, actual)) = taken.charge.zip(actual(&taken.operation)) else { continue };
            let stage = taken.stage.swap(CLOSED, SeqCst);
            if stage != CLOSED {
                claimed.push((index, stage));
                let Operation { counter, key, .. } = &taken.operation;
                corrections.extend(charge.correct_to(actual).map(|action| Operation::new(counter, &**key, action)));
            }
        }
        if corrections.is_empty() {
            return Call::DONE;
        }
        let mut engine = if self.source == Source::Fallback { self.engine.on_fallback() } else { self.engine.clone() };
        if claimed.iter().any(|&(_, stage)| stage == ON_FALLBACK) && engine.on_store_error == OnStoreError::Local {
            engine.on_store_error = OnStoreError::Allow;
        }
        let charges = self.clone();
        engine.run(corrections, |_, answer| answer.source).then(move |source| {
            for (index, before) in claimed {
                let stage = match source {
                    Ok(Source::Store | Source::SwitchedOff) => CLOSED,
                    Ok(Source::Fallback) => ON_FALLBACK,
                    _ => before,
                };
                charges.takes[index].stage.store(stage, SeqCst);
            }
            source.map(drop)
        })
    }
}
