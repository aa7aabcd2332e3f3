//! How much each client asks for in a window, and so what any limit would have refused.
//!
//! A fixed window opens at a client's first request after the last one ended, whatever its limit. So
//! one pass gives the exact result of every limit.

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::Serialize;

use super::log::Micros;

/// A key's number, in the order that keys were first seen.
pub(super) type KeyId = u32;

/// Each limit on a curve is about this much above the one before.
const CURVE_STEP: f64 = 1.05;

pub(super) struct Demand {
    window: Micros,
    clients: HashMap<KeyId, Client>,
    /// How many windows that have ended held each number of requests.
    ended: HashMap<u64, u64>,
}

#[derive(Default)]
pub(super) struct Client {
    pub requests: u64,
    pub refused: u64,
    /// The most requests in one window.
    pub peak: u64,
    opened: Micros,
    in_window: u64,
}

/// What one limit would have done.
#[derive(Serialize)]
pub(super) struct Choice {
    pub limit: u64,
    pub refused: u64,
    pub clients_refused: u64,
}

impl Demand {
    pub(super) fn new(window: Micros) -> Self {
        Self { window, clients: HashMap::default(), ended: HashMap::default() }
    }

    pub(super) fn add(&mut self, key: KeyId, time: Micros) -> &mut Client {
        let client = self.clients.entry(key).or_default();
        if client.in_window == 0 || !(client.opened..client.opened + self.window).contains(&time) {
            if client.in_window > 1 {
                *self.ended.entry(client.in_window).or_default() += 1;
            }
            (client.opened, client.in_window) = (time, 0);
        }
        client.requests += 1;
        client.in_window += 1;
        client.peak = client.peak.max(client.in_window);
        client
    }

    pub(super) fn clients(&self) -> impl ExactSizeIterator<Item = (KeyId, &Client)> {
        self.clients.iter().map(|(key, client)| (*key, client))
    }

    /// Each peak and the number of clients that had it, highest first.
    pub(super) fn peaks(&self) -> Vec<(u64, u64)> {
        let mut counts = BTreeMap::<u64, u64>::new();
        self.clients.values().for_each(|client| *counts.entry(client.peak).or_default() += 1);
        counts.into_iter().rev().collect()
    }

    /// The smallest limit that leaves this many of a thousand clients untouched.
    pub(super) fn limit_sparing(&self, per_thousand: u64) -> u64 {
        let may_touch = self.clients.len() as u64 * (1000 - per_thousand) / 1000;
        let mut at_or_above = 0;
        let first_spared = self.peaks().into_iter().find(|(_, clients)| {
            at_or_above += clients;
            at_or_above > may_touch
        });
        first_spared.map_or(1, |(peak, _)| peak)
    }

    /// Limits from 1 to the highest peak, and `also`, in rising order.
    pub(super) fn choices(&self, also: Option<u64>) -> Vec<Choice> {
        let (peaks, mut windows) = (self.peaks(), self.ended.clone());
        self.clients.values().for_each(|client| *windows.entry(client.in_window).or_default() += 1);
        let highest = peaks.first().map_or(1, |(peak, _)| *peak);
        let steps = std::iter::successors(Some(1), |&limit| Some((limit + 1).max((limit as f64 * CURVE_STEP) as u64)));
        let mut limits: Vec<_> = steps.take_while(|&limit| limit < highest).chain([highest]).chain(also).collect();
        limits.sort_unstable();
        limits.dedup();
        let choice = |limit: u64| Choice {
            limit,
            refused: windows.iter().map(|(requests, count)| requests.saturating_sub(limit) * count).sum(),
            clients_refused: peaks.iter().filter(|(peak, _)| *peak > limit).map(|(_, clients)| clients).sum(),
        };
        limits.into_iter().map(choice).collect()
    }
}
