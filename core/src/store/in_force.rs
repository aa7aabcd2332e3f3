//! The blocks and overrides that are in force for one app: looking them up, and changing them.

use std::net::IpAddr;
use std::sync::Arc;

use super::call::Call;
use super::handle::Store;
use super::local::replica::Changes;
use super::local::store::LocalStore;
use super::records::index::Index;
use super::records::record::{App, Record, Subject};
use crate::base::clock::Micros;
use crate::base::error::{Error, Result};

/// Every process keeps them all.
const MOST_RECORDS: usize = 250_000;

#[derive(Clone, Copy)]
pub(crate) struct InForce<'a> {
    index: Option<&'a Index>,
    store: &'a LocalStore,
    pub app: App,
}

impl Store {
    /// As this process last heard.
    #[inline(always)]
    pub(crate) fn in_force(&self, app: App) -> InForce<'_> {
        InForce { index: self.on_this_host().records(), store: self.on_this_host(), app }
    }

    /// False until this process has asked a remote store for its records, and again after it was idle or frozen.
    #[inline]
    pub(crate) fn has_heard_records(&self) -> bool {
        self.catalog().is_none_or(|catalog| catalog.has_heard_records())
    }

    /// Gives `look` the records as they are now, whichever host has changed them.
    pub(crate) fn with_records<T: Send + 'static>(
        &self,
        app: App,
        look: impl FnOnce(InForce<'_>) -> Result<T> + Send + 'static,
    ) -> Call<T> {
        let (store, refreshed) = (self.clone(), self.catalog().map_or(Call::DONE, |it| it.refresh_records()));
        refreshed.then(move |refreshed| refreshed.and_then(|()| look(store.in_force(app))))
    }

    /// Stores the records that `change` makes of those in force, and says whether there were any.
    pub(crate) fn amend(
        &self,
        app: App,
        change: impl FnOnce(InForce<'_>) -> Vec<Record> + Send + 'static,
    ) -> Call<bool> {
        let store = self.clone();
        let write = move |in_force: InForce<'_>| {
            let (records, now) = (change(in_force), in_force.now());
            in_force.check_room(&records, MOST_RECORDS)?;
            let lines: Vec<_> = records.iter().map(|record| record.write(now)).collect();
            let written = match store.catalog() {
                _ if lines.is_empty() => Call::DONE,
                Some(catalog) => catalog.write_records(lines, now),
                None => Call::Ready(in_force.store.add_records(&Changes { lines, ..Changes::default() })),
            };
            Ok(written.map(move |()| !records.is_empty()))
        };
        self.with_records(app, write).flatten()
    }
}

impl InForce<'_> {
    #[inline]
    pub(crate) fn is_empty(self) -> bool {
        self.index.is_none_or(|index| index.len() == 0)
    }

    #[inline]
    pub(crate) fn has_ever_had_any(self) -> bool {
        self.index.is_some()
    }

    /// False for nearly every key that has no record.
    #[inline]
    pub(crate) fn may_have(self, key: &str) -> bool {
        self.index.is_some_and(|index| index.may_have(key))
    }

    pub(crate) fn now(self) -> Micros {
        self.store.wall_time()
    }

    /// How much longer `record` lasts, if it is in force here.
    pub(crate) fn left_of(self, record: &Record) -> Option<Micros> {
        record.app.meets(self.app).then(|| record.until.saturating_sub(self.now())).filter(|&left| left > 0)
    }

    /// Shows `visit` each record of whoever is counted under `key`, and how much longer it lasts.
    #[inline]
    pub(crate) fn of_key(self, key: &str, mut visit: impl FnMut(&Arc<Record>, Micros)) {
        if let Some(index) = self.index {
            index.of_key(key, &mut |record| self.left_of(record).into_iter().for_each(|left| visit(record, left)));
        }
    }

    /// How much longer `key` is blocked.
    #[inline]
    pub(crate) fn block_of_key(self, key: &str) -> Option<Micros> {
        let mut longest = None;
        self.of_key(key, |record, left| longest = longest.max(record.limit.is_none().then_some(left)));
        longest
    }

    /// How much longer all the addresses that start with these `bits` are blocked.
    #[inline]
    pub(crate) fn block_of_network(self, address: IpAddr, bits: u8) -> Option<Micros> {
        let mut longest = None;
        self.index?.of_network(address, bits, &mut |record| longest = longest.max(self.left_of(record)));
        longest
    }

    /// How much longer `subject` is blocked, by itself or as a part of a network.
    pub(crate) fn block_of(self, subject: &Subject) -> Option<Micros> {
        match subject {
            Subject::Network(network) => self.block_of_network(network.addr(), network.prefix_len()),
            _ => {
                self.of_subject(subject).iter().filter(|it| it.limit.is_none()).filter_map(|it| self.left_of(it)).max()
            }
        }
    }

    /// The records of this very subject.
    pub(crate) fn of_subject(self, subject: &Subject) -> Vec<Arc<Record>> {
        let all = self.index.into_iter().flat_map(|index| index.of_subject(subject));
        all.filter(|record| self.left_of(record).is_some()).collect()
    }

    /// The records that lift the blocks of this very subject.
    pub(crate) fn ends_of_blocks(self, subject: &Subject) -> Vec<Record> {
        self.of_subject(subject).iter().filter(|record| record.limit.is_none()).map(|block| block.ended()).collect()
    }

    pub(crate) fn all(self) -> Vec<Arc<Record>> {
        let now = self.now();
        self.index.into_iter().flat_map(Index::all).filter(|it| it.app.meets(self.app) && it.until > now).collect()
    }

    fn check_room(self, records: &[Record], most: usize) -> Result<()> {
        let is_new = |record: &&Record| record.until > 0 && self.of_subject(&record.subject).is_empty();
        let more = records.iter().filter(is_new).count();
        let is_over = |len: usize| more > 0 && len + more > most;
        if is_over(self.index.map_or(0, Index::len)) && is_over(self.store.count_records()) {
            return Err(Error::config(format!(
                "a store holds at most {most} blocks and overrides; lift some, or block a network in place of \
                 its addresses"
            )));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::base::clock::ManualClock;
    use crate::store::local::table::Layout;

    #[test]
    fn a_full_store_refuses_only_a_new_client_and_only_until_a_record_ends() -> Result<()> {
        let clock = ManualClock::new(Duration::ZERO)?;
        let store = Store::of_local(LocalStore::private(Layout::default(), Some(clock.clone())));
        let block =
            |key, until| Record { app: App::EVERY, subject: Subject::key(key), limit: None, until, shown: None };
        store.amend(App::EVERY, move |_| vec![block("a", 5), block("b", 9)]).wait()?;
        let fits = |key| store.in_force(App::EVERY).check_room(&[block(key, 20)], 2).is_ok();
        assert_eq!([fits("a"), fits("c")], [true, false]);
        clock.advance(Duration::from_micros(5));
        assert!(fits("c"));
        Ok(())
    }
}
