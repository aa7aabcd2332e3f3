//! Going through all of a store's keys, a few at a time, and moving them from one counter to another.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use redis::Value;

use super::connection::conversation::Conversation;
use super::fault::Fault;
use super::router::Router;
use super::script;
use super::topology::directory::{Directory, Location};
use crate::base::error::{Error, Result};
use crate::store::catalog::StoredKey;

/// About how many keys Redis looks at in one step, which takes it some tenths of a millisecond.
const KEYS_PER_STEP: usize = 250;
/// No request waits on a scan.
const LEAST_PATIENCE: Duration = Duration::from_secs(2);
/// A move can be sent twice, so it waits out a stall, or a slot that is on its way to another server.
const RETRY_PAUSE: Duration = Duration::from_millis(100);
const MOST_RETRIES: usize = 100;

/// The keys are the old name, the new one, and one to swap through. It works on a value of any type.
const MOVE: &str = "
if redis.call('EXISTS', KEYS[1]) == 0 then return 0 end
if redis.call('EXISTS', KEYS[2]) == 0 then
  redis.call('RENAME', KEYS[1], KEYS[2])
  return 1
end
if redis.call('PTTL', KEYS[1]) > redis.call('PTTL', KEYS[2]) then
  redis.call('RENAME', KEYS[2], KEYS[3])
  redis.call('RENAME', KEYS[1], KEYS[2])
  redis.call('RENAME', KEYS[3], KEYS[1])
end
return 2";

/// It has connections of its own, since a proxy may hang up on `SCAN`.
pub(super) fn scan(directory: &Arc<Directory>, visit: &mut dyn FnMut(Vec<StoredKey>) -> Result<()>) -> Result<()> {
    let patience = directory.timeout.max(LEAST_PATIENCE);
    let connect = |location: Location| {
        let own = directory.clone();
        let connected = directory.run(async move { Ok(own.connect(&location, patience).await) }).wait()?;
        connected.map(|(server, _)| server).map_err(|fault| failure(directory, fault))
    };
    let at_url = connect(Location::Url)?;
    let masters = directory.masters().into_iter().map(|master| connect(Location::Node(master)));
    let escape = |character| "\\*?[]".contains(character).then_some('\\').into_iter().chain([character]);
    let pattern: String = directory.stem.chars().flat_map(escape).chain(['*']).collect();
    let begin_step = |mut server: Conversation, cursor: u64| {
        let step = redis::cmd("SCAN").arg(cursor).arg("MATCH").arg(&pattern).arg("COUNT").arg(KEYS_PER_STEP).take();
        directory.run(async move { Ok((server.ask(step, patience).await, server)) })
    };
    for server in (masters.len() == 0).then_some(Ok(at_url)).into_iter().chain(masters) {
        let mut next = Some(begin_step(server?, 0));
        while let Some(step) = next {
            let (page, server) = step.wait()?;
            let (cursor, names): (u64, Vec<Vec<u8>>) = page.map_err(|fault| match fault {
                Fault::Down(_) | Fault::Declined(_) if directory.is_behind_proxy() => failure(
                    directory,
                    "it is a proxy that cannot list keys, so give the URL of each server behind it in turn",
                ),
                fault => failure(directory, fault),
            })?;
            // The next page is on its way while this one is looked into.
            next = (cursor != 0).then(|| begin_step(server, cursor));
            visit(names.iter().filter_map(|name| stored_key(name, &directory.stem)).collect())?;
        }
    }
    Ok(())
}

/// Reads `<stem><key>}:<counter id>`.
fn stored_key(name: &[u8], stem: &str) -> Option<StoredKey> {
    let (key, counter_id) = str::from_utf8(name).ok()?.strip_prefix(stem)?.split_once("}:")?;
    let key = if key == "%" { "".into() } else { percent_decode_str(key).decode_utf8().ok()? };
    Some((counter_id.to_owned(), key.into_owned()))
}

pub(super) fn move_keys(
    router: &Arc<Router>,
    from: &str,
    to: &str,
    mut keys: Vec<String>,
) -> Result<(u64, Vec<String>)> {
    let directory = &router.directory;
    let names = |key: &str| [from, to].map(|counter_id| script::counter_key(&directory.stem, key, counter_id));
    if !keys.iter().all(|key| directory.grouping().allows(names(key).iter().map(String::as_str))) {
        return Err(failure(directory, "it is a proxy that may put a key's old and new names on different servers"));
    }
    let send = |key: &str| {
        let [old, new] = names(key);
        router.ask(&old, redis::cmd("EVAL").arg(MOVE).arg(3).arg(&old).arg(new).arg(format!("{old}:swap")).take())
    };
    let (mut moved, mut in_both) = (0, Vec::new());
    for retries in 0.. {
        let calls: Vec<_> = keys.drain(..).map(|key| (send(&key), key)).collect();
        for (call, key) in calls {
            match call.wait() {
                Err(error) if error.is_transient() && retries < MOST_RETRIES => keys.push(key),
                Err(error) => return Err(error),
                // On a retry, it was the lost try that moved it.
                Ok(Value::Int(0)) => moved += u64::from(retries > 0),
                Ok(Value::Int(1)) => moved += 1,
                Ok(_) => in_both.push(key),
            }
        }
        if keys.is_empty() {
            break;
        }
        std::thread::sleep(RETRY_PAUSE);
    }
    Ok((moved, in_both))
}

fn failure(directory: &Directory, why: impl Display) -> Error {
    Error::store(format!("the keys in Redis at {} cannot be gone through: {why}", directory.connector.endpoint))
}
