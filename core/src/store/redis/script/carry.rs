//! The call of the script that carries a change. It is a peek with another action's code, a receipt as its second key,
//! and `ARGV[2]`, whose fields carry.lua names as it reads them.

use redis::{Cmd, Value};

use super::codes::{CARRY, OUT_OF_TURN};
use super::protocol::{Time, begin_input, call, encode, write};
use crate::algorithm::change::Change;
use crate::algorithm::copy::Amendment;
use crate::base::error::{Error, Result};
use crate::store::layers::remote::Delivery;
use crate::store::operation::Operation;

pub(crate) fn encode_delivery(delivery: &Delivery<'_>) -> Vec<u8> {
    let Change { from, to, lockout, reset_at, doubts, newest_known, amendments } = delivery.change;
    let mut bytes = Vec::new();
    write(&mut bytes, [delivery.number, delivery.previous, delivery.lifetime, doubts.charged, doubts.refunded]);
    write(&mut bytes, [*reset_at, newest_known.0, newest_known.1]);
    bytes.extend([doubts.blocked, delivery.is_on_own_clock].map(u8::from));
    for state in [from, to, &lockout.unwrap_or_default()] {
        bytes.push(state.blocked.into());
        write(&mut bytes, [state.at, state.used, state.extra]);
    }
    for amendment in amendments {
        let numbers = match *amendment {
            Amendment::Line { until, added, units } => [until as f64, added as f64, units as f64],
            Amendment::Slots { until, holder, slots } => [until, holder, slots].map(|number| number as f64),
        };
        bytes.extend(numbers.map(f64::to_le_bytes).as_flattened());
    }
    bytes
}

/// `peek` has the key's name in Redis.
pub(crate) fn carry_command(
    peek: &Operation<'_>,
    receipt: &str,
    delivery: &[u8],
    time: Time,
    with_source: bool,
) -> Cmd {
    let (mut input, now) = begin_input(time, 1);
    let action_at = input.len() + 1;
    encode(&mut input, peek, 1, true, now);
    input[action_at] = CARRY;
    call(&[&peek.key, receipt], &input, with_source).arg(delivery).take()
}

/// A key that holds something else can never take the change, so that counts as made too.
pub(crate) fn check_carried(reply: &Value) -> Result<()> {
    match *reply == Value::Int(OUT_OF_TURN.into()) {
        true => Err(Error::store("an earlier change of the key has not arrived")),
        false => Ok(()),
    }
}
