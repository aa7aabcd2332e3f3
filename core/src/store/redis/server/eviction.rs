//! Finds out whether a server evicts keys, which gives their clients a new allowance and is otherwise never heard of.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use redis::Value;

use super::link::Link;
use super::queued::Queued;
use super::target::ServerInfo;
use crate::store::redis::request::{Request, Response};
use crate::store::transport::Transport;

const INTERVAL: Duration = Duration::from_secs(60);

/// In a script, since a proxy hangs up on `INFO`, and an ACL that forbids it is then no error.
const POLICY_IF_EVICTING: &str = "
    local function field(section, name)
      local text = redis.pcall('INFO', section)
      return type(text) == 'string' and text:match('\\n' .. name .. ':([%w-]+)')
    end
    local policy = (field('stats', 'evicted_keys') or '0') ~= '0' and field('memory', 'maxmemory_policy')
    return policy ~= 'noeviction' and policy";

/// A request that reports evictions, unless they have been.
pub(super) fn look(target: &Arc<ServerInfo>) -> Option<Queued> {
    if target.is_evicting.load(Relaxed) {
        return None;
    }
    let (target, key) = (target.clone(), target.directory.probe_key(&target.location));
    let command = redis::cmd("EVAL").arg(POLICY_IF_EVICTING).arg(1).arg(&key).take();
    Some(Queued::new(Request::plain(key, command), move |_, ending| {
        if let Ok(Response::Value(Value::BulkString(policy))) = ending
            && !target.is_evicting.swap(true, Relaxed)
        {
            tracing::warn!(
                "{} has evicted keys, under maxmemory-policy {}; a client whose key is evicted gets a new allowance, \
                 so count in a Redis that has noeviction",
                target.breaker.name,
                String::from_utf8_lossy(&policy),
            );
        }
    }))
}

/// Looks again now and then, unless nothing else has been sent since.
pub(super) async fn watch(link: &Link) {
    loop {
        let queued_before = link.with(|state| state.queued);
        tokio::time::sleep(INTERVAL).await;
        let Some(look) = look(&link.target) else { return };
        link.with(|state| (state.queued != queued_before).then(|| state.push(look)));
        link.drive_in_background();
    }
}
