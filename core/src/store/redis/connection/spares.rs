//! One server's pool of direct sockets. They only save time: without one, a caller uses the server's queue.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use super::direct::{Direct, Recipe};

/// More callers than this at once are better served by sharing calls in the queue.
const MOST_SOCKETS: usize = 8;
/// After a socket could not be opened, none is tried for this long, and twice as long after each further failure.
const SHORTEST_REST: Duration = Duration::from_secs(1);
const LONGEST_REST: Duration = Duration::from_secs(60);

pub struct Spares {
    pool: Mutex<Pool>,
    test_key: String,
}

#[derive(Default)]
struct Pool {
    idle: Vec<Spare>,
    /// Each socket that was made from it holds it too, and so it counts them.
    recipe: Option<Arc<Recipe>>,
    is_opening: bool,
    rest: Option<(Instant, Duration)>,
}

pub struct Spare {
    pub direct: Direct,
    recipe: Arc<Recipe>,
}

impl Spares {
    pub fn new(test_key: String) -> Arc<Self> {
        Arc::new(Self { pool: Mutex::default(), test_key })
    }

    fn pool(&self) -> MutexGuard<'_, Pool> {
        self.pool.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Retires every socket, and makes later ones by `recipe`.
    pub fn follow(&self, recipe: Option<Recipe>) {
        let mut pool = self.pool();
        (pool.idle, pool.recipe, pool.rest) = (Vec::new(), recipe.map(Arc::new), None);
    }

    /// Closes the idle sockets, when one like them has failed.
    pub fn discard_idle(&self) {
        let mut pool = self.pool();
        pool.idle.clear();
        pool.rest();
    }

    /// A socket, if one is free. If none is, one more may be opened in the background.
    pub fn take(self: &Arc<Self>) -> Option<Spare> {
        let found =
            std::iter::from_fn(|| self.pool().idle.pop()).find_map(|mut spare| spare.direct.is_open().then_some(spare));
        if found.is_none() {
            self.open_another();
        }
        found
    }

    pub fn put_back(&self, spare: Spare) {
        let mut pool = self.pool();
        if pool.has_recipe_of(&spare) {
            pool.idle.push(spare);
        }
    }

    /// Whether `spare` has not been retired since it was taken.
    pub fn is_current(&self, spare: &Spare) -> bool {
        self.pool().has_recipe_of(spare)
    }

    fn open_another(self: &Arc<Self>) {
        let mut pool = self.pool();
        let may_open = !pool.is_opening && pool.rest.is_none_or(|(since, length)| since.elapsed() > length);
        let has_room = |recipe: &&Arc<Recipe>| may_open && Arc::strong_count(recipe) <= MOST_SOCKETS;
        let Some(recipe) = pool.recipe.as_ref().filter(has_room).cloned() else { return };
        let spares = self.clone();
        let open = move || {
            match Direct::open(&recipe, &spares.test_key) {
                Ok(direct) => spares.put_back(Spare { direct, recipe }),
                Err(_) => spares.pool().rest(),
            }
            spares.pool().is_opening = false;
        };
        match thread::Builder::new().name("ratewell-connect".to_owned()).spawn(open) {
            Ok(_) => pool.is_opening = true,
            Err(_) => pool.rest(),
        }
    }
}

impl Pool {
    fn has_recipe_of(&self, spare: &Spare) -> bool {
        self.recipe.as_ref().is_some_and(|recipe| Arc::ptr_eq(recipe, &spare.recipe))
    }

    fn rest(&mut self) {
        let recent = self.rest.filter(|(since, length)| since.elapsed() < *length + LONGEST_REST);
        self.rest = Some((Instant::now(), recent.map_or(SHORTEST_REST, |(_, length)| LONGEST_REST.min(length * 2))));
    }
}
