//! The options of `ratewell replay`, and its course from the logs to the summary.

use std::path::PathBuf;

use clap::{ArgGroup, Args};
use ratewell::{Gate, GateOptions, GateSource, IntoPolicies};

use super::backlog::{Backlog, no_room};
use super::journal::Journal;
use super::log::{Layout, Micros, Part, Reading, SECOND, client_header, read_in_order};
use super::page;
use super::player::Player;
use super::suggest::Suggestions;
use super::summary::Summary;
use crate::output::{Result, counted, printable};

/// How far a line may lag behind those before it, and still be replayed in its turn.
const PATIENCE: Micros = 300 * SECOND;

#[derive(Args)]
#[command(group = ArgGroup::new("question").required(true).multiple(true).args(["config", "rate", "suggest"]))]
pub(crate) struct Replay {
    /// Access logs in any order, plain or gzip; - is standard input
    #[arg(value_name = "LOG", default_value = "-")]
    logs: Vec<PathBuf>,
    /// The YAML config to try
    #[arg(long, value_name = "FILE", conflicts_with = "rate")]
    config: Option<PathBuf>,
    /// A limit to try for each address, such as 100/minute
    #[arg(long)]
    rate: Option<String>,
    /// Print, as a config, the smallest limits that would have left clients untouched
    #[arg(long)]
    suggest: bool,
    /// Write a page with charts
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Whose X-Forwarded-For to believe: private, networks with commas between, or a number of hops
    #[arg(long, value_name = "PROXIES")]
    trusted_proxies: Option<String>,
    /// The text of nginx's log_format or Apache's LogFormat, for lines that are not read without it
    #[arg(long, value_name = "FORMAT", allow_hyphen_values = true)]
    log_format: Option<String>,
    /// The field that holds the client's address: its name, or its column's number
    #[arg(long, value_name = "FIELD")]
    client: Option<String>,
    /// How many clients and routes to list
    #[arg(short = 'n', long, default_value_t = 10)]
    rows: usize,
}

impl Replay {
    pub(crate) fn run(&self) -> Result<Summary> {
        self.refuse_to_overwrite_input()?;
        let journal = (self.suggest || self.html.is_some()).then(Journal::new);
        let gate = self.gate()?;
        let mut player = Player::new(&gate, journal)?;
        let mut reading = self.play(&mut player)?;
        if player.tally.total.requests == 0 {
            return Err("the log is empty".into());
        }
        player.tally.drop_idle_ceilings();
        let client_fields = player.client_fields(&reading.client_fields);
        if let Some(name) = self.client.as_deref().filter(|_| !reading.client_fields.has_named) {
            let found = reading.client_fields.names(&[Part::Peer, Part::Forwarded, Part::Rival]).join(" and ");
            return Err(format!("--client is {name}, but no line has an address there. Some are in {found}").into());
        }
        reading.warnings.extend(gate.warnings().into_iter().chain(player.warnings(&reading.client_fields)));

        let mut rules = gate.describe();
        let header = client_fields.first().and_then(|field| client_header(field.as_bytes()));
        let unset = header.filter(|_| player.client_ip_header.is_none());
        rules.client_settings.extend(unset.map(|name| ("client_ip_header", name.to_owned())));
        if rules.client_settings.is_empty() && reading.client_fields.skip_a_proxy() {
            rules.client_settings.push(("trusted_proxies", "private".to_owned()));
        }

        let Player { routes, tally, journal, key_by, rehearsal, .. } = player;
        // Its counters' memory serves for the suggestions.
        drop(rehearsal);
        let mut summary = Summary::new(&tally, &routes, reading, client_fields, self.rows);
        let Some(mut journal) = journal else { return Ok(summary) };
        let suggestions = Suggestions::new(&mut journal, &routes, &tally.routes, &key_by, &rules);
        summary.suggestions = Some(suggestions.map_err(no_room)?);
        if let Some(path) = &self.html {
            let name = printable(&path.to_string_lossy());
            std::fs::write(path, page::render(&summary, &tally, &mut journal, &self.logs).map_err(no_room)?)
                .map_err(|error| format!("{name} cannot be written: {error}"))?;
            summary.report = Some(name);
        }
        summary.suggestions.take_if(|_| !self.suggest);
        Ok(summary)
    }

    /// `--html *.log` would take the first log for the page's name.
    fn refuse_to_overwrite_input(&self) -> Result<()> {
        let Some(path) = self.html.as_ref().filter(|path| path.metadata().is_ok_and(|it| it.len() > 0)) else {
            return Ok(());
        };
        if path.extension().is_some_and(|end| end.eq_ignore_ascii_case("html") || end.eq_ignore_ascii_case("htm")) {
            return Ok(());
        }
        let name = printable(&path.to_string_lossy());
        Err(format!("--html would overwrite {name}, which is not a page; give a name such as report.html").into())
    }

    fn gate(&self) -> Result<Gate> {
        let source = match (&self.config, &self.rate) {
            (Some(file), _) => GateSource::File(file.clone()),
            (None, Some(rate)) => GateSource::Policies(rate.as_str().into_policies()?),
            (None, None) => GateSource::Policies(Vec::new()),
        };
        let trusted_proxies = self.trusted_proxies.as_deref().map(str::parse).transpose()?;
        Ok(Gate::with_options(source, GateOptions { trusted_proxies, ..GateOptions::default() })?)
    }

    fn play(&self, player: &mut Player) -> Result<Reading> {
        let (format, client) = (self.log_format.as_deref(), self.client.as_deref());
        let layout = Layout::new(format, client, player.client_ip_header.clone(), player.rehearsal.header_names())?;
        let (mut backlog, mut latecomers, mut late) = (Backlog::new(SECOND), Backlog::new(60 * SECOND), 0);
        let mut reading = read_in_order(&self.logs, &layout, |time, entry| {
            let is_late = !backlog.has_room_at(time);
            late += u64::from(is_late);
            if is_late { &mut latecomers } else { &mut backlog }.push(time, entry)?;
            // By this line's time and not the latest, so that one line from the future makes no others late.
            backlog.release(time.saturating_sub(PATIENCE), &mut |record| player.play(record))
        })?;
        backlog.release(Micros::MAX, &mut |record| player.play(record))?;

        // Played at the time that they turned up, the lines of `cat new.log old.log` would be one vast burst.
        if late > 0 {
            player.rehearsal.rewind()?;
            latecomers.release(Micros::MAX, &mut |record| player.play(record))?;
            reading.warnings.push(format!(
                "{} came more than five minutes out of order. Such lines are replayed apart from the rest, so a few \
                 refusals may be missed; name each log as an argument of its own, or sort the lines",
                counted(late, "line")
            ));
        }
        Ok(reading)
    }
}
