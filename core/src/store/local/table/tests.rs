//! What the public interface cannot stage: deaths, stops and forks under a lock, and steps of the wall clock.

use std::collections::VecDeque;
use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::apply::Access;
use super::cell::{Cell, FREE, Lifetime, PIECE, Piece, Place};
use super::key::Key;
use super::layout::Layout;
use super::moment::Moment;
use super::notes::shown_key;
use super::open::Table;
use super::queue::Queue;
use super::region::Locked;
use super::shard::Shard;
use crate::algorithm::action::{Action, Take};
use crate::algorithm::entries::{Entries, Entry};
use crate::algorithm::outcome::Outcome;
use crate::base::clock::{Micros, SECOND};
use crate::base::error::Result;
use crate::store::counter::Counter;
use crate::store::operation::Operation;
use crate::{IntoPolicies, Policy};

const HOUR: Micros = 3600 * SECOND;
const PLACE: Place = Place { shard: 0, name: 1, hash: 2, check: 3, policy: 4 };

fn counter(rate: &str) -> Arc<Counter> {
    Counter::new(rate.into_policies().unwrap().remove(0), rate.to_owned(), rate)
}

fn log(limit: u64) -> Arc<Counter> {
    Counter::new(Policy::sliding_log(limit, std::time::Duration::from_secs(3600)).unwrap(), "log".to_owned(), "log")
}

fn private(max_keys: u64) -> Table {
    Table::private(Layout::new(max_keys).unwrap()).unwrap()
}

fn apply(table: &Table, counter: &Arc<Counter>, key: impl ToString, action: Action) -> Result<Outcome> {
    let (access, mut outcomes) = (Access { table, scope: 0, clock: None }, [Outcome::fresh(0)]);
    access.apply(&[Operation::new(counter, key.to_string(), action)], &mut outcomes).map(|()| outcomes[0])
}

fn take(table: &Table, counter: &Arc<Counter>, key: impl ToString, cost: u64) -> Outcome {
    apply(table, counter, key, Action::Take(Take::of(cost))).unwrap()
}

fn queue_at<'a, 'r>(shard: &'a mut Locked<'r>, owner: usize) -> Queue<'a, 'r> {
    Queue::of(std::slice::from_mut(shard), 0, Some(owner))
}

fn pieces(shard: &Shard<'_>) -> usize {
    let count = shard.cells[..shard.len()].iter().filter(|cell| cell.rank == PIECE).count();
    assert_eq!(count, usize::from(shard.header.pieces));
    count
}

/// Starts a write and leaves it half done, as a holder that is killed might.
fn tear(shard: &mut Shard<'_>, index: usize) {
    (shard.header.pending[1].cell, shard.header.pending[1].at) = (shard.cells[index], index as u32 + 1);
    shard.cells[index] = Cell { next: index as u16 + 1, ..bytemuck::Zeroable::zeroed() };
    shard.heads[..usize::from(shard.header.chains)].fill(index as u16 + 1);
}

#[test]
fn a_lifetime_is_never_cut_short_and_hardly_drawn_out() {
    for span in (0..=62).flat_map(|bits| [(1 << bits) - 1, 1 << bits, (1 << bits) / 3 * 2 + 1]) {
        let kept = Lifetime::at_least(span).micros();
        assert!((span..=span + span / 10_000_000).contains(&kept) && (kept == span || span > 30 * SECOND), "{span}");
    }
    assert_eq!(Lifetime::at_least(Micros::MAX).micros(), 1 << 62);
}

#[test]
fn a_full_table_takes_under_fifty_bytes_a_key() {
    assert_eq!([size_of::<Cell>(), size_of::<Piece>()], [44, 44]);
    for max_keys in [10_000, 31_251, 100_000, 1_000_000, 1_000_000_000] {
        assert!(Layout::new(max_keys).unwrap().bytes() as u64 <= 50 * max_keys, "{max_keys}");
    }
}

/// A table of one shard that is all free cells, but for a key in the one returned.
fn table_with_a_key() -> (Table, usize) {
    let table = private(200);
    let mut locked = table.region.lock(0).unwrap();
    (0..200).for_each(|_| locked.grow().unwrap());
    let owner = locked.add(Cell::blank(PLACE, 0));
    drop(locked);
    (table, owner)
}

#[test]
fn a_queue_does_what_a_deque_does_and_keeps_no_cell_that_it_does_not_need() {
    let config = Config { rng_seed: RngSeed::Fixed(1), cases: 64, failure_persistence: None, ..Config::default() };
    let steps = prop::collection::vec((0..6_u8, 0..6_usize, any::<u64>()), 0..60);
    let result = TestRunner::new(config).run(&steps, |steps| {
        let (table, owner) = table_with_a_key();
        let (mut shard, mut model) = (table.region.lock(0).unwrap(), VecDeque::new());
        for (kind, count, value) in steps {
            let (spare, len, entry) = (usize::from(shard.header.spare), model.len(), Entry { until: !value, value });
            let mut queue = queue_at(&mut shard, owner);
            match kind {
                0..=2 => (0..count).for_each(|_| (queue.push(entry), model.push_back(entry)).0),
                3 => (queue.drop_front(count.min(len)), drop(model.drain(..count.min(len)))).0,
                4 => (queue.truncate(len.saturating_sub(count)), model.truncate(len.saturating_sub(count))).0,
                _ if count < len => (queue.set(count, entry), model[count] = entry).0,
                _ => {}
            }
            let queue = queue_at(&mut shard, owner);
            prop_assert_eq!(&(0..queue.len()).map(|index| queue.get(index)).collect::<VecDeque<_>>(), &model);
            prop_assert!(spare <= usize::from(shard.header.spare) + Queue::cells_for(count));
            let most_pieces = if model.is_empty() { 0 } else { model.len() / 2 + 1 };
            prop_assert!(pieces(&shard) <= most_pieces);
        }
        queue_at(&mut shard, owner).remove_with_key().unwrap();
        prop_assert_eq!(shard.header.spare, 200);
        Ok(())
    });
    result.unwrap();
}

#[test]
fn a_queues_positions_wrap_round() {
    let (table, owner) = table_with_a_key();
    let mut shard = table.region.lock(0).unwrap();
    let mut queue = queue_at(&mut shard, owner);
    for value in 0..70_000 {
        queue.push(Entry { until: 0, value });
        queue.drop_front(usize::from(value >= 5));
        assert_eq!(queue.get(0).value, value.saturating_sub(4));
    }
    assert!(pieces(&shard) <= 3);
}

#[test]
fn the_entries_of_a_key_that_was_half_removed_are_freed() {
    let (table, owner) = table_with_a_key();
    let mut shard = table.region.lock(0).unwrap();
    let survivor = shard.add(Cell::blank(Place { name: 9, ..PLACE }, 0));
    for owner in [owner, survivor] {
        (0..9).for_each(|value| queue_at(&mut shard, owner).push(Entry { until: 0, value }));
    }
    shard.cells[owner].rank = FREE;
    shard.rebuild();
    shard.free_strays();
    assert_eq!((pieces(&shard), shard.header.spare), (5, 194));
    assert_eq!(queue_at(&mut shard, survivor).get(8).value, 8);
}

#[test]
fn a_piece_that_a_crash_left_in_two_shards_is_never_read_stale() {
    let table = private(100_000);
    let (locks, group) = (&mut [0, 1, 2, 3].map(|shard| table.region.lock(shard).unwrap()), 0..4);
    locks.iter_mut().for_each(|shard| (0..9).for_each(|_| shard.grow().unwrap()));
    let owner = Some(locks[0].add(Cell::blank(PLACE, 0)));
    Queue::of(locks, 0, owner).push(Entry { until: 0, value: 1 });
    Queue::of(locks, 0, owner).move_piece(0, 1, &group);
    let copy = *locks[1].cells[..9].iter().find(|cell| cell.rank == PIECE).unwrap();
    locks[2].add(copy);

    Queue::of(locks, 0, owner).set(0, Entry { until: 0, value: 2 });
    Queue::of(locks, 0, owner).move_piece(0, 3, &group);
    assert_eq!(Queue::of(locks, 0, owner).get(0).value, 2);
    assert_eq!(locks.each_ref().map(|shard| pieces(shard)), [0, 0, 0, 1]);
    assert!(Queue::of(&mut locks[..1], 0, owner).remove_with_key().is_none());
    Queue::of(locks, 0, owner).remove_with_key().unwrap();
    assert!(locks.iter().all(|shard| shard.header.spare == 9));
}

#[test]
fn each_shard_is_in_one_group() {
    for layout in [1, 1_000_000, 8_000_001, 1_000_000_000].map(|max_keys| Layout::new(max_keys).unwrap()) {
        for (shard, group) in (0..layout.shards).map(|shard| (shard, layout.group_of(shard))) {
            assert!(group.contains(&shard) && (layout.shards.min(128)..=256).contains(&group.len()));
            assert_eq!([layout.group_of(group.start), layout.group_of(group.end - 1)], [group.clone(), group]);
        }
    }
}

/// One key of a policy that is aligned to the hour, under a steady clock that starts with the wall's at 10 past.
struct Aligned {
    table: Table,
    counter: Arc<Counter>,
    moment: Moment,
}

impl Aligned {
    fn new() -> Self {
        let policy = Policy::fixed_window(2, std::time::Duration::from_secs(3600)).unwrap().align(Some("UTC")).unwrap();
        let (table, now) = (table_with_a_key().0, 500_000 * HOUR + HOUR / 6);
        Self {
            table,
            counter: Counter::new(policy, String::new(), ""),
            moment: Moment { steady: now, wall: Some(now), remote: None },
        }
    }

    fn pass(&mut self, span: Micros) {
        self.moment =
            Moment { steady: self.moment.steady + span, wall: self.moment.wall.map(|wall| wall + span), remote: None };
    }

    fn step_wall(&mut self, by: i64) {
        self.moment.wall = self.moment.wall.map(|wall| wall.strict_add_signed(by));
    }

    /// What is left afterwards, and for how long.
    fn apply(&self, action: Action) -> (u64, Micros) {
        let (locks, quota) = (&mut [self.table.region.lock(0).unwrap()], self.counter.quota());
        let operation = Operation::new(&self.counter, "", action);
        let mut keys = [Key::new(operation.counter.quota(), &operation.action, None, 0, PLACE)];
        keys[0].moment = self.moment;
        assert!(Key::change_all(&mut keys, locks).is_ok());
        let outcome = keys[0].outcome;
        (outcome.remaining(quota), outcome.reset_after(quota))
    }
}

#[test]
fn an_aligned_window_ends_when_the_wall_says_so() {
    let minute = HOUR / 60;
    for (step, left, minutes) in [(0, 0, 50), (20, 0, 30), (-5, 0, 55), (55, 2, 0), (-180, 0, 50), (-200, 0, 10)] {
        let mut key = Aligned::new();
        key.apply(Action::Take(Take::of(2)));
        key.step_wall(step * minute as i64);
        assert_eq!(key.apply(Action::Peek), (left, minutes * minute), "{step}");
        // A client that goes on trying is let in at the time that it was told.
        key.apply(Action::Take(Take::of(2)));
        let (_, wait) = key.apply(Action::Peek);
        key.pass(wait);
        assert_eq!(key.apply(Action::Peek), (2, 0), "{step}");
    }
}

#[test]
fn a_block_lasts_its_span_whatever_the_wall_says() {
    for step in [-5 * HOUR as i64, 5 * HOUR as i64] {
        let mut key = Aligned::new();
        key.apply(Action::Block(HOUR));
        key.step_wall(step);
        assert_eq!(key.apply(Action::Peek), (0, HOUR));
        key.pass(HOUR);
        assert_eq!(key.apply(Action::Peek), (2, 0));
    }
}

#[test]
fn keys_past_half_are_noted_and_a_flood_of_them_hides_none_that_is_refused() {
    let (table, counter) = (private(100_000), counter("4/hour"));
    take(&table, &counter, "quiet", 1);
    assert!(table.noted_keys().is_empty());
    take(&table, &counter, "refused", 4);
    take(&table, &counter, "refused", 1);
    apply(&table, &counter, "blocked", Action::Block(HOUR)).unwrap();
    (0..5000).for_each(|key| _ = take(&table, &counter, key, 2));
    let noted: Vec<_> = table.noted_keys().into_iter().map(|noted| noted.key).collect();
    assert!(noted.len() <= 512 && ["refused", "blocked"].iter().all(|key| noted.iter().any(|it| it == key)));
}

#[test]
fn a_token_is_noted_as_a_digest_that_reaches_it_but_cannot_spend_it() {
    let (table, counter, token) = (private(100), counter("4/hour"), "sk-live-4eC39HqLyjWDarjtT1zdp7dc");
    take(&table, &counter, token, 3);
    let shown = table.noted_keys().remove(0).key;
    assert!(shown.starts_with("sha256:") && !shown.contains("4eC39"));
    assert_eq!(take(&table, &counter, &shown, 1).state.used, 1);
    assert_eq!(apply(&table, &counter, &shown, Action::Peek).unwrap().state.used, 3);
    apply(&table, &counter, &shown, Action::Reset).unwrap();
    assert_eq!(take(&table, &counter, token, 1).state.used, 1);

    let digest = "0123456789abcdef0123456789abcdef";
    for plain in ["alice", "42", "first.last@example.com", "ip:2001:db8:1:2::/64", &format!("app:{digest}")] {
        assert_eq!(shown_key(plain, &counter), plain);
    }
    for hidden in [digest, &format!("apikey:{digest}"), "550e8400-e29b-41d4-a716-446655440000", &"a b".repeat(99)] {
        assert!(shown_key(hidden, &counter).starts_with("sha256:"), "{hidden}");
    }
}

#[cfg(target_os = "linux")]
mod between_processes {
    use std::os::unix::fs::{FileExt, OpenOptionsExt};
    use std::sync::Barrier;
    use std::time::Instant;

    use super::*;
    use crate::os::segment::remove_named;
    use crate::store::local::table::hash::KeyHash;

    /// A table in shared memory, and a second way into it.
    fn shared(purpose: &str) -> [Table; 2] {
        let names = names(purpose);
        let tables = [(); 2].map(|()| Table::named(&names, Layout::new(1000).unwrap()).unwrap());
        remove_named(&names[0]).unwrap();
        tables
    }

    fn names(purpose: &str) -> [String; 3] {
        [3, 2, 1].map(|version| format!("test-{purpose}-{}-{version}", std::process::id()))
    }

    fn segment_file(name: &str) -> std::fs::File {
        let path = format!("/dev/shm/ratewell-{}-{name}", rustix::process::geteuid().as_raw());
        std::fs::File::options().write(true).create_new(true).mode(0o600).open(path).unwrap()
    }

    fn have_all_used(table: &Table, used: u64) -> bool {
        let counter = counter("100/hour");
        (0..500).all(|key| take(table, &counter, key, 1).state.used == used)
    }

    #[test]
    fn a_holder_that_dies_in_mid_write_loses_nothing() {
        let [table, other] = shared("death");
        assert!(have_all_used(&table, 1));
        std::thread::scope(|scope| {
            let holder = scope.spawn(|| tear(&mut std::mem::ManuallyDrop::new(table.region.lock(0).unwrap()), 7));
            holder.join().unwrap();
        });
        assert!(have_all_used(&other, 2));
        assert_eq!(
            other.counters().iter().map(|(_, it)| (&*it.label, it.limit)).collect::<Vec<_>>(),
            [("100/hour", 100)]
        );
    }

    #[test]
    fn a_holder_that_has_stopped_is_waited_for_only_once() {
        let ([table, other], counter) = (shared("stop"), counter("100/hour"));
        let held = table.region.lock(0).unwrap();
        let start = Instant::now();
        std::thread::scope(|scope| {
            scope.spawn(|| assert!((0..1000).all(|_| apply(&other, &counter, 1, Action::Peek).is_err())));
        });
        // Waiting each time would take 200 s.
        assert!(start.elapsed().as_secs() < 100);
        drop(held);
        assert!(have_all_used(&other, 1));
    }

    #[test]
    #[allow(unsafe_code)]
    fn a_child_forked_during_another_threads_write_finishes_it() {
        let (table, counter, steps) = (private(1000), counter("100/hour"), Barrier::new(2));
        assert!(have_all_used(&table, 1));
        let status = std::thread::scope(|scope| {
            scope.spawn(|| {
                let mut locked = table.region.lock(0).unwrap();
                tear(&mut locked, 7);
                steps.wait();
                steps.wait();
            });
            steps.wait();
            let mut status = -1;
            // SAFETY: the child uses only the table and the allocator, and leaves without running destructors.
            unsafe {
                match libc::fork() {
                    0 => {
                        libc::alarm(60);
                        libc::_exit((0..500).any(|key| take(&table, &counter, key, 1).state.used != 2).into())
                    }
                    child => libc::waitpid(child, &mut status, 0),
                }
            };
            steps.wait();
            status
        });
        assert_eq!(status, 0);
    }

    #[test]
    fn a_segment_in_version_1_hands_its_keys_on() {
        let names = names("one");
        let file = segment_file(&names[2]);
        // One shard for 100 keys under a secret of zeroes, with a key that has used 7 of a window that has an hour to go.
        let counter = counter("100/hour");
        let keys = counter.fingerprint().to_le_bytes();
        let hash = siphasher::sip128::SipHasher13::new_with_key(&keys).hash(b"alice").as_bytes();
        let numbers = [crate::base::clock::system_now(), 7, HOUR].map(u64::to_ne_bytes).concat();
        let preamble = [b"ratewell".as_slice(), &1_u32.to_ne_bytes(), &[0; 4], &100_u64.to_ne_bytes()].concat();
        file.write_all_at(&preamble, 0).unwrap();
        file.write_all_at(&1_u32.to_ne_bytes(), 4096 + 112).unwrap();
        file.write_all_at(&[&hash[..12], &[0; 4], &numbers, &(HOUR as f32).to_ne_bytes()].concat(), 4096 + 352)
            .unwrap();

        let open = || Table::named(&names, Layout::new(100).unwrap()).unwrap();
        let used = [(); 2].map(|()| take(&open(), &counter, "alice", 1).state.used);
        names.iter().for_each(|name| remove_named(name).unwrap());
        assert_eq!(used, [8, 9]);
    }

    #[test]
    fn a_segment_in_version_2_hands_on_its_keys_with_their_entries_and_blocks() {
        let (names, log) = (names("two"), log(100));
        let file = segment_file(&names[1]);
        let (now, origin) = (crate::base::clock::system_now(), crate::base::clock::SteadyClock::start().origin);
        // One shard for 100 keys under a secret of zeroes. Its lock is left as zeroes too, which is a plain mutex.
        let abi = usize::BITS + u32::from(cfg!(target_env = "musl"));
        let words = |words: &[u64]| words.iter().flat_map(|word| word.to_ne_bytes()).collect::<Vec<_>>();
        let preamble = [b"ratewell".as_slice(), &2_u32.to_ne_bytes(), &abi.to_ne_bytes(), &words(&[100, 0, 0, origin])];
        file.write_all_at(&preamble.concat(), 0).unwrap();
        file.set_len(29_120).unwrap();
        let cell = |rank: u16, name: u32, check: u16, rest: &[u8]| {
            [&[0; 2], &rank.to_ne_bytes(), name.to_ne_bytes().as_slice(), &[0; 2], &check.to_ne_bytes(), rest].concat()
        };
        let key = |text: &str, rank: u16, at: Micros, used: u64| {
            let hash = KeyHash::new(0).of(log.fingerprint(), text);
            let hash_and_lifetime = [(hash >> 32) as u32, 20 << 26 | 3500].map(u32::to_ne_bytes).concat();
            cell(rank, hash as u32, (hash >> 64) as u16, &[hash_and_lifetime, words(&[at, used, 0])].concat())
        };
        // Alice has two lines, of 3 units and of 4, in one piece. Bob is blocked.
        let lines = words(&[now + HOUR / 2, 3 << 32 | 3, now + HOUR, 7 << 32 | 4]);
        let cells =
            [key("alice", 0, now, 1 << 63 | 2 << 47), cell(0xFFF2, 0, 0, &lines), key("bob", 0xFFF1, now + HOUR, 0)];
        file.write_all_at(&[3_u16, 64].map(u16::to_ne_bytes).concat(), 4096 + 64 + 256).unwrap();
        file.write_all_at(&cells.concat(), 4096 + 64 + 504).unwrap();

        let open = || Table::named(&names, Layout::new(100).unwrap()).unwrap();
        let (used, bob) = ([(); 2].map(|()| take(&open(), &log, "alice", 1).state.used), take(&open(), &log, "bob", 1));
        names.iter().for_each(|name| remove_named(name).unwrap());
        assert_eq!((used, bob.state.blocked), ([8, 9], true));
    }
}
