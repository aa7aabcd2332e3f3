//! Many callers and a provider, on the manual clock. Calls and answers each take a seeded, random time.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use super::call::Call;
use super::keys::Route;
use super::{Turn, Upstream, UpstreamOptions};
use crate::base::clock::{ManualClock, Micros, SECOND};
use crate::{MemoryOptions, MemoryStore};

const START: f64 = 1_800_000_000.4;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Speaks {
    OpenAi,
    /// Rounds to a thousand, and gives dates.
    Anthropic,
    GitHub,
    Ietf,
    RetryAfter,
}

#[derive(Clone, Copy, Debug)]
struct Scene {
    speaks: Speaks,
    callers: usize,
    is_window: bool,
    limit: f64,
    period: f64,
    /// What is left at first, and what a rival spends, as parts of the limit.
    left: f64,
    rival: f64,
    /// How far the provider's clock is ahead.
    skew: f64,
    /// A served call is answered between these seconds, unless it is one of the part that are lost.
    fastest: f64,
    slowest: f64,
    lost: f64,
    /// What the limit is multiplied by half way, and what the provider's count of a cost is to ours.
    change: f64,
    miscount: f64,
    seconds: f64,
}

const BUCKET: Scene = Scene {
    speaks: Speaks::OpenAi,
    callers: 100,
    is_window: false,
    limit: 600_000.0,
    period: 60.0,
    left: 0.01,
    rival: 0.0,
    skew: 0.0,
    fastest: 0.0,
    slowest: 0.3,
    lost: 0.0,
    change: 1.0,
    miscount: 1.0,
    seconds: 40.0,
};
const WINDOW: Scene =
    Scene { speaks: Speaks::GitHub, is_window: true, limit: 150.0, period: 10.0, left: 0.3, seconds: 39.0, ..BUCKET };
const SILENT: Scene = Scene { speaks: Speaks::RetryAfter, limit: 1200.0, seconds: 70.0, ..BUCKET };

struct Provider {
    scene: Scene,
    level: f64,
    at: f64,
    /// All that we could have had, what we had, and how many calls were served and refused.
    offered: f64,
    used: f64,
    counts: [u32; 2],
}

impl Provider {
    fn limit(&self) -> f64 {
        self.scene.limit * if self.at >= self.scene.seconds / 2.0 { self.scene.change } else { 1.0 }
    }

    fn pass(&mut self, now: f64) {
        let Scene { period, rival, is_window, .. } = self.scene;
        let periods =
            if is_window { (now / period).floor() - (self.at / period).floor() } else { (now - self.at) / period };
        self.at = now;
        let earned = periods * self.limit() * (1.0 - rival);
        (self.level, self.offered) = ((self.level + earned).min(self.limit()), self.offered + earned);
    }

    fn answer(&mut self, now: f64, tokens: u64) -> (u16, Vec<(&'static str, String)>) {
        self.pass(now);
        let Scene { speaks, period, is_window, skew, miscount, .. } = self.scene;
        let cost = if tokens > 0 { tokens as f64 * miscount } else { 1.0 };
        let is_refused = self.level < cost;
        self.counts[usize::from(is_refused)] += 1;
        if !is_refused {
            (self.level, self.used) = (self.level - cost, self.used + cost);
        }
        let (limit, left) = (self.limit(), self.level.floor());
        let until = |level: f64| if is_window { period - now % period } else { (level - self.level) * period / limit };
        let (reset, then) = (until(limit), (START + skew + now + until(limit)).ceil());
        let mut headers = match speaks {
            Speaks::OpenAi => vec![
                ("x-ratelimit-limit-tokens", limit.to_string()),
                ("x-ratelimit-remaining-tokens", left.to_string()),
                ("x-ratelimit-reset-tokens", format!("{reset:.3}s")),
            ],
            Speaks::Anthropic => vec![
                ("anthropic-ratelimit-tokens-limit", limit.to_string()),
                ("anthropic-ratelimit-tokens-remaining", ((left / 1000.0).round() * 1000.0).to_string()),
                ("anthropic-ratelimit-tokens-reset", Timestamp::from_second(then as i64).unwrap().to_string()),
            ],
            Speaks::GitHub => vec![
                ("x-ratelimit-limit", limit.to_string()),
                ("x-ratelimit-remaining", left.to_string()),
                ("x-ratelimit-reset", then.to_string()),
                ("x-ratelimit-resource", "core".to_owned()),
            ],
            Speaks::Ietf => vec![
                ("ratelimit", format!("\"default\";r={left};t={}", reset.ceil())),
                ("ratelimit-policy", format!("\"default\";q={limit};w={period}")),
            ],
            Speaks::RetryAfter => Vec::new(),
        };
        headers
            .extend((is_refused && speaks != Speaks::GitHub).then(|| ("retry-after", until(cost).ceil().to_string())));
        (if is_refused { 429 } else { 200 }, headers)
    }
}

enum Event {
    Arrive(Turn, u64),
    Answer(Turn, u16, Vec<(&'static str, String)>),
}

/// The part of the calls that were refused, and the part of the quota that was used.
fn run(scene: Scene, seed: u64) -> (f64, f64) {
    let clock = ManualClock::new(Duration::from_secs_f64(START)).unwrap();
    let store = MemoryStore::with_options(MemoryOptions { clock: Some(clock.clone()), ..Default::default() }).unwrap();
    // Upstreams of one name have their buckets' names in common.
    let name = format!("simulated {}", fastrand::u64(..));
    let api =
        Upstream::with_options(&name, UpstreamOptions { store: Some(store.into()), ..Default::default() }).unwrap();
    let level = scene.left * scene.limit;
    let mut provider = Provider { scene, level, at: 0.0, offered: level, used: 0.0, counts: [0; 2] };
    let (mut random, mut events, mut never_answered) = (fastrand::Rng::with_seed(seed), BTreeMap::new(), Vec::new());
    let has_tokens = matches!(scene.speaks, Speaks::OpenAi | Speaks::Anthropic);
    let (start, mut now, mut serial, mut tokens) = (clock.micros(), 0_u64, 0, 0_u64);
    let seconds = |time: Micros| time as f64 / SECOND as f64;

    while seconds(now) < scene.seconds {
        let mut retry_at = Micros::MAX;
        while events.len() < scene.callers {
            if has_tokens && tokens == 0 {
                tokens = [100, 100, 300, 500, 2000][random.usize(..5)];
            }
            let cost = if has_tokens { tokens.into() } else { crate::Cost::Default };
            let call = Call::new(&api, Route::new("key".into(), Some("repos")), &cost, None.into()).unwrap();
            let key = call.key();
            let hold = call.limiter().hold(&*key, (*call.by_label).clone()).unwrap();
            if !hold.allowed() {
                retry_at = now + hold.retry_after().unwrap().as_micros() as Micros;
                break;
            }
            serial += 1;
            let turn = Turn::new(call, key, hold, start);
            events.insert((now + random.u64(1000..30_000), serial), Event::Arrive(turn, std::mem::take(&mut tokens)));
        }
        let next = events.first_key_value().map_or(retry_at, |((time, _), _)| retry_at.min(*time));
        clock.advance(Duration::from_micros(next - now));
        now = next;
        let Some(((_, serial), event)) =
            events.first_entry().filter(|it| it.key().0 == now).map(|it| it.remove_entry())
        else {
            continue;
        };
        match event {
            Event::Arrive(turn, tokens) => match provider.answer(seconds(now), tokens) {
                _ if random.f64() < scene.lost => never_answered.push(turn),
                (status, headers) => {
                    let (fastest, slowest) = if status == 200 { (scene.fastest, scene.slowest) } else { (0.0, 0.02) };
                    let then = now + 1 + ((fastest + random.f64() * (slowest - fastest)) * SECOND as f64) as Micros;
                    events.insert((then, serial), Event::Answer(turn, status, headers));
                }
            },
            Event::Answer(turn, status, mut headers) => {
                let date = Timestamp::from_second((START + scene.skew + seconds(now)) as i64).unwrap();
                headers.push(("date", date.strftime("%a, %d %b %Y %T GMT").to_string()));
                turn.observe(status, headers);
            }
        }
    }
    provider.pass(scene.seconds.max(provider.at));
    let [served, refused] = provider.counts.map(f64::from);
    (refused / (served + refused), provider.used / provider.offered)
}

#[track_caller]
fn expect(most_refused: f64, least_used: f64, scenes: &[Scene]) {
    let mut misses = Vec::new();
    for (seed, scene) in scenes.iter().enumerate() {
        let (refused, used) = run(*scene, seed as u64);
        println!("{:?} {seed}: {:.1}% refused, {:.1}% used", scene.speaks, refused * 100.0, used * 100.0);
        misses.extend((refused >= most_refused || used < least_used).then_some((refused, used, scene)));
    }
    assert!(misses.is_empty(), "refused, used and scene: {misses:#?}");
}

#[test]
fn a_bucket_is_followed() {
    let anthropic = Scene { speaks: Speaks::Anthropic, ..BUCKET };
    let full = Scene { left: 1.0, limit: 60_000.0, period: 6.0, ..BUCKET };
    let skewed = [60.0, -60.0].map(|skew| Scene { skew, ..anthropic });
    expect(0.01, 0.95, &[BUCKET, anthropic, full, skewed[0], skewed[1], Scene { lost: 0.05, ..BUCKET }]);
}

#[test]
fn a_bucket_is_followed_when_its_limit_changes_or_costs_are_misjudged() {
    let changed = [0.4, 2.0].map(|change| Scene { change, ..BUCKET });
    let misjudged = [0.5, 1.3].map(|miscount| Scene { miscount, ..BUCKET });
    expect(0.01, 0.95, &[changed, misjudged].concat());
}

#[test]
fn a_bucket_is_shared_with_a_rival() {
    let rivalled = Scene { rival: 0.3, ..BUCKET };
    let slow = Scene { slowest: 5.0, seconds: 100.0, ..rivalled };
    expect(0.01, 0.93, &[rivalled, Scene { speaks: Speaks::Anthropic, ..rivalled }, slow]);
}

#[test]
fn a_crowd_does_not_leave_before_a_slow_first_answer() {
    let slow = Scene { fastest: 2.0, slowest: 2.5, seconds: 100.0, ..BUCKET };
    let slower = Scene { fastest: 8.0, slowest: 12.0, limit: 200_000.0, seconds: 200.0, ..slow };
    let window = Scene { fastest: 2.0, slowest: 2.5, left: 0.1, ..WINDOW };
    expect(0.01, 0.95, &[slow, Scene { speaks: Speaks::Anthropic, ..slow }, slower, window]);
}

#[test]
fn calls_that_left_before_their_bucket_had_a_name_count_in_it() {
    let slow = Scene { callers: 500, limit: 1000.0, period: 20.0, left: 0.2, fastest: 4.0, slowest: 4.2, ..WINDOW };
    expect(0.01, 0.95, &[slow, Scene { fastest: 2.0, slowest: 5.0, ..slow }]);
}

#[test]
fn a_crowd_does_not_leave_at_once_after_an_answer_that_states_no_limit() {
    let short = Scene { limit: 6000.0, left: 0.005, fastest: 0.05, slowest: 0.06, seconds: 9.0, ..SILENT };
    let crowd = Scene { callers: 500, limit: 20.0, period: 1.0, left: 1.0, seconds: 20.0, ..SILENT };
    expect(0.1, 0.85, &[short, crowd, Scene { fastest: 2.0, slowest: 3.0, seconds: 40.0, ..crowd }]);
}

#[test]
fn a_window_is_followed() {
    let ietf = Scene { speaks: Speaks::Ietf, ..WINDOW };
    let [ahead, behind] = [60.0, -60.0].map(|skew| Scene { skew, ..WINDOW });
    let [lowered, raised] = [0.4, 2.0].map(|change| Scene { change, ..ietf });
    expect(0.01, 0.95, &[WINDOW, ietf, ahead, behind, lowered, raised, Scene { lost: 0.02, ..WINDOW }]);
}

#[test]
fn the_pace_is_found_from_refusals_alone() {
    let no_burst = Scene { limit: 20.0, period: 1.0, left: 1.0, seconds: 120.0, ..SILENT };
    let window = Scene { is_window: true, limit: 200.0, period: 10.0, seconds: 99.0, ..SILENT };
    let slow = Scene { limit: 20.0, seconds: 6000.0, ..SILENT };
    let changed = [0.5, 2.0].map(|change| Scene { change, seconds: 140.0, ..SILENT });
    expect(0.1, 0.85, &[SILENT, no_burst, Scene { is_window: true, ..no_burst }, window, slow, changed[0], changed[1]]);
}
