//! A call's result as numbers in an array that JavaScript reads at once. `results.ts` is the other end.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;

use napi::bindgen_prelude::{Float64Array, ToNapiValue, Unknown};
use napi::{Env, Status as NapiStatus};
use napi_derive::napi;
use ratewell::bridge::Call;
use ratewell::{Decision, Hold, Reservation, Status, bridge};

use crate::convert::{OrThrow, Result};
use crate::handles;

/// Places in the array.
#[napi]
#[derive(Clone, Copy)]
pub enum Field {
    /// Whether the call has to wait, and is to be sent.
    IsPending,
    /// The number of the call that has been sent or answered, or -1.
    Call,
    HasLogLines,
    /// -1 if there is no decision.
    Status,
    Limit,
    Remaining,
    RetryAfter,
    ResetAfter,
    Delay,
    Degraded,
    Shadowed,
    /// Changes when the decision's policy is another than the last one's.
    PolicySerial,
    /// Of a reservation, a waiter, or a verdict that needs settling. Else -1.
    Handle,
    /// Seconds to hold a request.
    Pause,
    StatusCode,
    /// Whether a passage must hear how its response ends.
    HasEnd,
    /// Whether a check has done nothing, because it needs more headers than it was given.
    LacksHeaders,
    /// Whether there is another answer to receive.
    HasAnswers,
    /// Whether a flush is due at the end of the loop's turn.
    NeedsFlush,
    /// What to do after a step of a schedule.
    Next,
    /// The values of the usual headers.
    ShownLimit,
    ShownRemaining,
    ShownReset,
    /// The array's length.
    Count,
}

const FIELDS: usize = Field::Count as usize;

#[derive(Default)]
pub struct Results {
    /// Never dropped, since a worker's thread outlives its JavaScript.
    numbers: Option<ManuallyDrop<Float64Array>>,
    policy: String,
    policy_serial: f64,
}

thread_local! {
    static RESULTS: RefCell<Results> = RefCell::default();
    static UNSENT: Cell<Option<bridge::Pending<AnyOutcome>>> = const { Cell::new(None) };
}

/// The call that has just been found to be pending, for the inbox to send.
pub fn take_unsent() -> Option<bridge::Pending<AnyOutcome>> {
    UNSENT.take()
}

impl Results {
    #[allow(unsafe_code)]
    fn numbers(&mut self) -> Option<&mut [f64; FIELDS]> {
        // SAFETY: the array is this thread's alone, and no JavaScript runs while the borrow lasts.
        unsafe { self.numbers.as_mut()?.as_mut() }.first_chunk_mut()
    }

    pub fn set(&mut self, field: Field, value: impl Into<f64>) {
        if let Some(numbers) = self.numbers() {
            numbers[field as usize] = value.into();
        }
    }

    pub fn set_decision(&mut self, decision: Option<&Decision>) {
        let Some(decision) = decision else { return self.set(Field::Status, -1) };
        if self.policy != decision.policy() {
            decision.policy().clone_into(&mut self.policy);
            self.policy_serial += 1.0;
        }
        let (policy_serial, [retry_after, reset_after, delay]) = (self.policy_serial, bridge::times(decision));
        let Some(numbers) = self.numbers() else { return };
        numbers[Field::Status as usize] = (decision.status() as u8).into();
        numbers[Field::Limit as usize] = decision.limit() as f64;
        numbers[Field::Remaining as usize] = decision.remaining() as f64;
        numbers[Field::RetryAfter as usize] = retry_after;
        numbers[Field::ResetAfter as usize] = reset_after;
        numbers[Field::Delay as usize] = delay;
        numbers[Field::Degraded as usize] = decision.degraded().into();
        numbers[Field::Shadowed as usize] = decision.shadowed().into();
        numbers[Field::PolicySerial as usize] = policy_serial;
    }
}

/// What a call gives. Writing it returns whatever of it is text.
pub trait Outcome: Send + 'static {
    fn write(self, results: &mut Results) -> Result<Option<String>>;
}

pub type AnyOutcome = Box<dyn FnOnce(&mut Results) -> Result<Option<String>> + Send>;

/// Writes the call's result if the store has answered, and else keeps it for the inbox.
pub fn begin<T: Outcome>(call: Call<T>) -> Result<Option<String>> {
    if let Call::Ready(Ok(outcome)) = call {
        return ready(outcome);
    }
    match call.map(|outcome| Box::new(|results: &mut Results| outcome.write(results)) as AnyOutcome) {
        Call::Ready(result) => write(result.or_throw()?),
        Call::Pending(pending) => write(|results| {
            UNSENT.set(Some(pending));
            results.set(Field::IsPending, true);
            Ok(None)
        }),
    }
}

pub fn ready(outcome: impl Outcome) -> Result<Option<String>> {
    write(|results| outcome.write(results))
}

pub fn write<T>(fill: impl FnOnce(&mut Results) -> T) -> T {
    RESULTS.with_borrow_mut(|results| {
        results.set(Field::IsPending, false);
        results.set(Field::HasLogLines, bridge::has_log_lines());
        fill(results)
    })
}

pub fn set(field: Field, value: impl Into<f64>) {
    RESULTS.with_borrow_mut(|results| results.set(field, value));
}

/// The thread's array, which is `candidate` unless an earlier copy of the package brought one.
#[napi(catch_unwind, ts_return_type = "Float64Array")]
pub fn result_array(env: &Env, candidate: Float64Array) -> napi::Result<Unknown<'_>> {
    if candidate.len() != FIELDS {
        return Err(napi::Error::new(
            NapiStatus::InvalidArg,
            "Ratewell's addon and its JavaScript are of different versions",
        ));
    }
    RESULTS.with_borrow_mut(|results| {
        (&mut **results.numbers.get_or_insert(ManuallyDrop::new(candidate))).into_unknown(env)
    })
}

#[napi(catch_unwind)]
pub fn last_policy() -> String {
    RESULTS.with_borrow(|results| results.policy.clone())
}

impl Outcome for () {
    fn write(self, _: &mut Results) -> Result<Option<String>> {
        Ok(None)
    }
}

impl Outcome for Status {
    fn write(self, results: &mut Results) -> Result<Option<String>> {
        results.set(Field::Status, self as u8);
        Ok(None)
    }
}

impl Outcome for Decision {
    fn write(self, results: &mut Results) -> Result<Option<String>> {
        results.set_decision(Some(&self));
        Ok(None)
    }
}

impl Outcome for Reservation {
    fn write(self, results: &mut Results) -> Result<Option<String>> {
        results.set_decision(Some(&self));
        results.set(Field::Handle, handles::hold(self));
        Ok(None)
    }
}

impl Outcome for Hold {
    fn write(self, results: &mut Results) -> Result<Option<String>> {
        results.set_decision(Some(&self));
        results.set(Field::Handle, handles::hold(self));
        Ok(None)
    }
}

/// The text is JSON: for each decision, its policy and its numbers, which lie as they do in the array.
impl Outcome for Vec<Decision> {
    fn write(self, results: &mut Results) -> Result<Option<String>> {
        let row = |decision: &Decision| {
            results.set_decision(Some(decision));
            let overridden_for = decision.overridden_for().unwrap_or_default().as_secs_f64();
            serde_json::json!([decision.policy(), results.numbers().map(|numbers| numbers.to_vec()), overridden_for])
        };
        Ok(Some(self.iter().map(row).collect::<serde_json::Value>().to_string()))
    }
}
