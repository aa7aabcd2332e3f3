//! What an answer's statement means for each of a key's counters.

use super::dialect::{MINUTE, Refill};
use super::headers::{Figures, Statement};
use crate::algorithm::allowance::in_hand_of_window;
use crate::algorithm::learned::LONGEST_HOLD;
use crate::algorithm::lesson::News;
use crate::base::clock::{DAY, Micros, SECOND};

const SHORTEST_SPAN: Micros = 1000;

/// `lag` is how long the answer took to come.
pub(super) fn allowance(statement: &Statement, figures: Option<Figures>, lag: Micros) -> News {
    let Some(figures @ Figures { limit, remaining, reset, .. }) = figures else {
        return match statement {
            Statement { is_refusal: true, .. } => News::Unused,
            Statement { is_answer: true, .. } => News::Silence,
            _ => News::Lost,
        };
    };
    let usual = match (figures.refill, reset) {
        (Refill::Window, Some(reset)) => {
            return News::Window {
                limit: limit.unwrap_or(0),
                remaining,
                span: reset.after.clamp(SHORTEST_SPAN, LONGEST_HOLD),
            };
        }
        (Refill::Window, None) => MINUTE,
        (Refill::Bucket(usual), _) => usual,
    };
    let span = time_to_fill(&figures, usual, lag);
    // The figure is as of the call's arrival, or later. Part of the refill since then is left for others to have spent.
    let mut age = lag / 3 * 2;
    if let Some((limit, full)) = limit.zip(reset).filter(|(_, reset)| reset.is_date) {
        age = age.min((share(span, limit - remaining, limit) + full.error).saturating_sub(full.after));
    }
    let rounded_up_by = if remaining % figures.rounding == 0 { figures.rounding / 2 } else { 0 };
    let (remaining, age_ms) = (remaining.saturating_sub(rounded_up_by), (age.min(LONGEST_HOLD) / 1000) as u32);
    News::Bucket { limit: limit.unwrap_or(0), remaining, span, age_ms }
}

/// For a bucket that did not count the `calls` which left after this one, since its name was not known. They may have
/// been for other buckets, so one more can still go, whose answer will tell.
pub(super) fn deduct(news: &mut News, calls: u64) {
    if let News::Window { limit, remaining, .. } = news {
        let for_one_more = in_hand_of_window((*limit).max(*remaining) as f64) as u64 + 1;
        *remaining = remaining.saturating_sub(calls).max(for_one_more.min(*remaining));
    }
}

/// How long a bucket takes to fill from empty, going by how long it takes from where it is. Both figures are rounded, so
/// that gives a range, and a period in it that providers like is more exact than either end.
fn time_to_fill(figures: &Figures, usual: Micros, lag: Micros) -> Micros {
    let (Some(limit), Some(full)) = (figures.limit, figures.reset) else { return usual };
    let used = limit - figures.remaining;
    if used == 0 || full.after == 0 {
        return usual;
    }
    let least = share(full.after.saturating_sub(full.error), limit, used + figures.rounding);
    let longest = full.after + full.error + if full.is_date { lag } else { 0 };
    let most = share(longest, limit, used.saturating_sub(figures.rounding));
    let liked = [usual, 10 * SECOND, SECOND, 3600 * SECOND, DAY].into_iter().find(|span| (least..=most).contains(span));
    liked.unwrap_or_else(|| share(full.after, limit, used)).clamp(SHORTEST_SPAN, DAY)
}

/// What a refusal of a call of these `costs` teaches the pace. `None` if the call was only too large ever to fit.
pub(super) fn refusal(statement: &Statement, costs: [u64; 4], lag: Micros) -> Option<News> {
    let stated = || statement.figures.iter().zip(costs).filter_map(|(figures, cost)| Some(((*figures)?, cost)));
    if statement.retry_after.is_none()
        && stated().any(|(figures, cost)| figures.limit.is_some_and(|limit| cost > limit))
    {
        return None;
    }
    let waits = stated().filter(|(figures, cost)| figures.remaining < *cost).map(|(figures, cost)| {
        match allowance(statement, Some(figures), lag) {
            News::Bucket { limit: limit @ 1.., span, .. } => Some(share(span, cost - figures.remaining, limit)),
            News::Window { span, .. } if span > SHORTEST_SPAN => Some(span),
            _ => None,
        }
    });
    let wait_for_room = waits.max().flatten();
    let pause = statement.retry_after.or(wait_for_room);
    let usual = statement.bucket.as_ref().map_or(SECOND, |(_, usual)| *usual);
    let (is_guess, is_explained) = (pause.is_none(), wait_for_room.is_some());
    Some(News::Refusal { pause: pause.unwrap_or(usual).min(LONGEST_HOLD), is_guess, is_explained })
}

/// `part / whole` of `time`, which has no end if `whole` is 0.
fn share(time: Micros, part: u64, whole: u64) -> Micros {
    let exact = (u128::from(time) * u128::from(part)).checked_div(whole.into());
    exact.and_then(|time| time.try_into().ok()).unwrap_or(Micros::MAX)
}
