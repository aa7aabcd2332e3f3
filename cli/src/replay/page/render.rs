//! Puts the page together. The figures go in as JSON, and the script shows them only ever as text.

use std::path::PathBuf;

use serde::Serialize;
use serde_json::json;

use crate::output::printable;
use crate::replay::demand::{Choice, Demand};
use crate::replay::suggest::WINDOWS;
use crate::replay::summary::Summary;
use crate::replay::tally::{PolicyTally, Tally};

/// How the clients of one policy, or of the whole log, stand to a limit.
#[derive(Serialize)]
struct View {
    title: String,
    /// In seconds.
    window: f64,
    /// In requests.
    limit: Option<u64>,
    requests: u64,
    peaks: Vec<(u64, u64)>,
    choices: Vec<Choice>,
}

impl View {
    fn new(title: String, window: f64, limit: Option<u64>, demand: &Demand) -> Self {
        let requests = demand.clients().map(|(_, client)| client.requests).sum();
        Self { title, window, limit, requests, peaks: demand.peaks(), choices: demand.choices(limit) }
    }
}

pub(in crate::replay) fn render(summary: &Summary, tally: &Tally, logs: &[PathBuf]) -> String {
    let mut policies: Vec<_> = tally.policies.iter().zip(&summary.policies).collect();
    policies.retain(|(_, row)| row.requests > 0);
    policies.sort_by_key(|(_, row)| std::cmp::Reverse(row.refused));
    let of_policies = policies.into_iter().map(|(PolicyTally { policy, demand, .. }, row)| {
        let title = format!("{}: {}", row.policy, row.limit);
        View::new(title, policy.window.as_secs_f64(), policy.limit.checked_div(policy.cost), demand)
    });
    let of_the_log =
        summary.suggestions.iter().flat_map(|it| it.demand.iter().zip(WINDOWS)).map(|(demand, (name, _, length))| {
            View::new(format!("The whole log, by the {name}"), length as f64 / 1e6, None, demand)
        });

    let mut figures = json!({
        "summary": summary,
        "logs": logs.iter().filter_map(|path| Some(printable(&path.file_name()?.to_string_lossy()))).collect::<Vec<_>>(),
        "step": tally.timeline.width,
        "timeline": tally.timeline.steps(),
        "views": of_policies.chain(of_the_log).collect::<Vec<_>>(),
    });
    // The page is for passing on, and an unreadable line could hold anything.
    figures["summary"]["first_skipped"].take();
    format!(
        include_str!("page.html"),
        licence = include_str!("uplot/LICENSE"),
        chart_style = include_str!("uplot/uPlot.min.css"),
        chart_script = include_str!("uplot/uPlot.iife.min.js"),
        style = include_str!("page.css"),
        script = include_str!("page.js"),
        // With no `<`, nothing in the JSON can end its element.
        figures = figures.to_string().replace('<', "\\u003c"),
    )
}
