//! The clients that are refused or nearest their limits now.

use std::collections::HashMap;

use super::inspector::{Extent, Inspector};
use super::standing::Standing;
use super::watched::{Keys, Watched, standings};
use crate::algorithm::Action;
use crate::base::error::Result;
use crate::http::gate::Gate;
use crate::limit::limiter::Limiter;

impl Inspector {
    /// Up to `count` keys that are refused or have used half their limit, the busiest first. It charges nothing.
    /// On Redis it goes through all the keys in small steps.
    ///
    /// # Errors
    /// [`Store`](crate::ErrorKind::Store) if the store cannot be read.
    pub fn top(&self, count: usize) -> Result<Vec<Standing>> {
        let mut busiest = Vec::new();
        let mut consider = |keys: &[(&Watched, String)]| {
            busiest.extend(standings(&self.store, keys, Action::Peek)?.into_iter().filter(Standing::is_busy));
            if busiest.len() / 2 > count {
                rank(&mut busiest, count);
            }
            Ok(())
        };
        if let Some(local) = self.store.as_local() {
            let watched: HashMap<_, _> =
                self.watched()?.into_iter().rev().map(|it| (it.counter.fingerprint(), it)).collect();
            let noted = local.noted_keys().into_iter().filter_map(|it| Some((watched.get(&it.counter)?, it.key)));
            consider(&noted.collect::<Vec<_>>())?;
        } else {
            let mut by_id = HashMap::new();
            if let Extent::Known(watched) = &self.extent {
                by_id.extend(watched.iter().rev().map(|it| (it.counter.id.clone(), Some(it.clone()))));
            }
            self.scan(&mut |page| {
                for (id, _) in page.iter().filter(|_| matches!(self.extent, Extent::Stored)) {
                    by_id.entry(id.clone()).or_insert_with(|| Watched::of_id(id, None));
                }
                let keys = page.into_iter().filter_map(|(id, key)| Some((by_id.get(&id)?.as_ref()?, key)));
                consider(&keys.collect::<Vec<_>>())
            })?;
        }
        rank(&mut busiest, count);
        Ok(busiest)
    }

    async fn top_async(self, count: usize) -> Result<Vec<Standing>> {
        #[cfg(feature = "redis")]
        if self.store.is_remote() {
            // A scan is many round trips, and this must work on any executor.
            let (sender, receiver) = tokio::sync::oneshot::channel();
            let _ = std::thread::Builder::new().spawn(move || sender.send(self.top(count)));
            return receiver.await.map_err(|_| crate::base::error::Error::store("no thread could scan Redis"))?;
        }
        self.top(count)
    }

    fn of_limiter(limiter: &Limiter) -> Self {
        let watched = limiter.stack.iter().map(|counter| Watched::own(counter, Keys::Plain)).collect();
        Self { store: limiter.store().clone(), extent: Extent::Known(watched), ipv6_prefix: None }
    }
}

/// A scan may show a key twice, and with other figures.
fn rank(rows: &mut Vec<Standing>, count: usize) {
    rows.sort_by(Standing::busiest_first);
    let mut seen = std::collections::HashSet::new();
    rows.retain(|row| seen.insert((row.policy().to_owned(), row.key().to_owned(), row.limit())));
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
}
