//! The clients that are refused or nearest their limits now.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::inspector::{Extent, Inspector};
use super::selection::Selection;
use super::standing::Standing;
use super::watched::InspectedCounter;
use crate::algorithm::Action;
use crate::base::error::{Error, Result};
use crate::http::client::identity::APP_KEY;
use crate::http::gate::Gate;
use crate::limit::enforcing::is_named_by;
use crate::limit::limiter::Limiter;
use crate::policy::fields::KeyBy;
use crate::store::records::record::{ANY_TYPE, Record};

impl Inspector {
    /// Up to `count` keys that are refused or have used half their limit, the busiest first. Any room that is left goes
    /// to the other clients that have an override or a block. It charges nothing. On Redis it goes through all the keys
    /// in small steps.
    ///
    /// # Errors
    /// [`Store`](crate::ErrorKind::Store) if the store cannot be read.
    pub fn top(&self, count: usize) -> Result<Vec<Standing>> {
        let mut records = self.store.with_records(self.app, |in_force| Ok(in_force.all())).wait()?;
        let (mut rows, counters) = self.busiest(count)?;
        let keys: Vec<_> = rows.iter().map(Standing::key).filter(|key| key.starts_with(APP_KEY)).collect();
        let texts = self.store.key_texts(&keys)?;
        let texts: HashMap<_, _> =
            keys.iter().zip(texts).filter_map(|(key, text)| Some((key.to_string(), text?))).collect();

        records.sort_by_key(|record| (record.limit.is_none(), record.until));
        let mut listed: HashSet<_> = rows.iter().flat_map(|row| row.records_shown()).collect();
        rows.iter_mut().for_each(|row| row.call_key(texts.get(row.key())));
        for record in records.iter().filter(|record| record.shown.is_some()) {
            if rows.len() >= count {
                break;
            }
            let row = self.row_of(record, &counters)?;
            let is_new = |row: &Standing| row.records_shown().filter(|it| listed.insert(it.clone())).count() > 0;
            if let Some(mut row) = row.filter(is_new) {
                row.call_key(record.shown.as_ref());
                rows.push(row);
            }
        }
        rows.sort_by(Standing::busiest_first);
        Ok(rows)
    }

    /// As [`top`](Self::top), without blocking.
    pub async fn top_async(&self, count: usize) -> Result<Vec<Standing>> {
        self.aside(move |inspector| inspector.top(count)).await
    }

    /// The rows, and the counters that there turned out to be.
    fn busiest(&self, count: usize) -> Result<(Vec<Standing>, Vec<InspectedCounter>)> {
        let mut rows = Vec::new();
        let mut consider = |keys: Vec<(InspectedCounter, String)>| {
            rows.extend(self.standings(&keys, Action::Peek)?.into_iter().filter(Standing::is_busy));
            if rows.len() / 2 > count {
                rank(&mut rows, count);
            }
            Ok(())
        };
        let mut counters = if self.store.is_remote() { self.known().to_vec() } else { self.watched()? };
        // Of a counter's limits the last stays. A key that was busy under a lower one has a note that says so.
        let mut by_limit = counters.clone();
        by_limit.sort_by_key(|it| it.counter.quota().capacity);
        if let Some(local) = self.store.as_local() {
            let known: HashMap<_, _> = by_limit.into_iter().map(|it| (it.counter.fingerprint(), it)).collect();
            let noted = local.busy_keys().into_iter();
            consider(noted.filter_map(|it| Some((known.get(&it.counter)?.with_limits(it.limits), it.key))).collect())?;
        } else {
            let mut known: HashMap<_, _> =
                by_limit.into_iter().map(|it| (it.counter.id.to_string(), Some(it))).collect();
            self.scan(&mut |page| {
                for (id, _) in page.iter().filter(|_| matches!(self.extent, Extent::Stored)) {
                    known
                        .entry(id.clone())
                        .or_insert_with(|| InspectedCounter::of_id(id, None).inspect(|it| counters.push(it.clone())));
                }
                let keys = page.into_iter().filter_map(|(id, key)| Some((known.get(&id)?.clone()?, key)));
                consider(self.with_noted_limits(keys.collect())?)
            })?;
        }
        rank(&mut rows, count);
        Ok((rows, counters))
    }

    /// `None` if it is the record of another limiter's policy.
    fn row_of(&self, record: &Arc<Record>, counters: &[InspectedCounter]) -> Result<Option<Standing>> {
        let is_meant = |it: &&InspectedCounter| match record.policy() {
            Some(policy) => is_named_by(policy, &it.counter),
            None => it.is_gates && !it.counter.policy.shadow,
        };
        let Some(watched) = counters.iter().filter(|it| !it.is_ceiling()).find(is_meant) else {
            let is_any_policys = self.known().iter().all(|it| it.is_gates);
            return Ok(self
                .store
                .in_force(self.app)
                .left_of(record)
                .filter(|_| is_any_policys)
                .map(|left| Standing::of_record(&record.subject.name(), record.limit.as_ref(), left)));
        };
        let name = record.subject.name();
        let key = match (name.strip_prefix(ANY_TYPE), &watched.counter.policy.key_by) {
            _ if record.subject.is_hidden() => record.shown.clone().unwrap_or(name),
            (Some(digest), None | Some(KeyBy::Ip | KeyBy::Global)) => format!("{APP_KEY}{digest}"),
            (Some(digest), Some(key_by)) => format!("{key_by}{digest}"),
            (None, _) => name,
        };
        Ok(self.standings(&self.with_noted_limits(vec![(watched.clone(), key)])?, Action::Peek)?.pop())
    }

    fn of_limiter(limiter: &Limiter) -> Self {
        let watched = limiter.stack.iter().map(|counter| InspectedCounter::own(counter, false)).collect();
        Self { extent: Extent::Known(watched), app: limiter.app(), ..Self::of_store(limiter.store().clone()) }
    }
}

/// A scan may show a key twice, and with other figures.
fn rank(rows: &mut Vec<Standing>, count: usize) {
    rows.sort_by(Standing::busiest_first);
    let mut seen = HashSet::new();
    rows.retain(|row| seen.insert((row.policy().to_owned(), row.key().to_owned(), row.counter_id().to_owned())));
    rows.truncate(count);
}

impl Limiter {
    /// Up to `count` keys that are refused or have used half of a limit, the busiest first. It charges nothing.
    ///
    /// ```
    /// let limiter = ratewell::Limiter::new("10/minute")?;
    /// assert!(limiter.take("ada", 7)?.allowed() && limiter.take("bob", 1)?.allowed());
    /// let [row] = &limiter.top(20)?[..] else { panic!() };
    /// assert_eq!((row.key(), row.remaining()), ("ada", Some(3)));
    /// # Ok::<(), ratewell::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Store`](crate::ErrorKind::Store) if the store cannot be read.
    pub fn top(&self, count: usize) -> Result<Vec<Standing>> {
        Inspector::of_limiter(self).top(count)
    }

    /// As [`top`](Self::top), without blocking.
    pub async fn top_async(&self, count: usize) -> Result<Vec<Standing>> {
        Inspector::of_limiter(self).top_async(count).await
    }
}

impl Gate {
    /// Up to `count` clients that are refused or have used half of a limit, the busiest first. It covers the gate's
    /// endpoints and plans, and charges nothing. [`usage`](Self::usage) and its kin take the keys that it gives.
    ///
    /// ```
    /// use ratewell::{Gate, Request};
    ///
    /// let gate = Gate::new("1/minute")?;
    /// assert!(gate.check(&Request::new("GET", "/").peer("203.0.113.7")).allowed());
    /// assert_eq!(gate.top(20)?[0].key(), "ip:203.0.113.7");
    /// # Ok::<(), ratewell::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Store`](crate::ErrorKind::Store) if the store cannot be read.
    pub fn top(&self, count: usize) -> Result<Vec<Standing>> {
        Inspector::of_gate(self).top(count)
    }

    /// As [`top`](Self::top), without blocking.
    pub async fn top_async(&self, count: usize) -> Result<Vec<Standing>> {
        Inspector::of_gate(self).top_async(count).await
    }

    /// As [`top`](Self::top), where a callback may give clients plans that this process has not served.
    pub(crate) fn top_with_plans(&self, count: usize, has_plans: bool) -> Result<Vec<Standing>> {
        let known = self.begin_known_counters(&Selection { has_plans, ..Selection::default() }).wait()?;
        let rows = Inspector::of_counters(self, &known.counters).top(count)?;
        // The default store would know if any worker had served one.
        if rows.is_empty() && known.lacks_plans && !self.store().is_default() {
            return Err(Error::config(
                "limits here come from a policy callback, and the app has served no plan yet; `ratewell top` shows all \
                 that is counted",
            ));
        }
        Ok(rows)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::http::gate::overrides::Overrides;
    use crate::http::request::Request;
    use crate::policy::definition::Policy;

    #[test]
    fn a_key_is_shown_under_the_limit_of_its_own_plan() -> Result<()> {
        let named = |rate| Policy::parse(rate)?.remove(0).named("api");
        let gate = Gate::new(named("2/hour")?)?;
        let pro = gate.plan(named("10/hour")?)?;
        for (peer, plan, requests) in
            [("203.0.113.1", None, 3), ("203.0.113.2", Some(&pro), 7), ("203.0.113.3", Some(&pro), 2)]
        {
            for _ in 0..requests {
                let _ =
                    gate.check_with(&Request::new("GET", "/").peer(peer), &Overrides { plan, ..Default::default() })?;
            }
        }
        let rows: Vec<_> = gate.top(5)?.iter().map(|row| (row.used(), row.limit(), row.refused())).collect();
        assert_eq!(rows, [(2, Some(2), true), (7, Some(10), false)]);
        Ok(())
    }
}
