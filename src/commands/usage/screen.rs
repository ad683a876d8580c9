//! The report as one screen of text.

use config::units::{Dollars, Elapsed, Percent, counted};
use engine::label::Label;
use engine::time::elapsed;
use engine::usage::{Amount, Outlook, Pace, PeriodKind, Report, Source};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::Answer;
use crate::terminal::table;

pub fn text(answer: &Answer, now: Timestamp) -> String {
    let screen = Screen { report: &answer.report, now, zone: TimeZone::system() };
    let mut notes = screen.notes();
    if let count @ 1.. = answer.skipped.damaged_lines {
        notes.push(format!("Skipped {}.", counted(count, "damaged line", "damaged lines")));
    }
    let pace: Vec<_> = answer.report.pace.iter().map(|pace| screen.pace(pace)).collect();
    let parts = match answer.report.total.requests {
        0 => vec![screen.nothing(), pace.join("\n"), notes.join("\n")],
        _ => vec![
            [vec![screen.headline()], pace].concat().join("\n"),
            screen.causes(),
            screen.sessions(),
            screen.events(),
            screen.remedies(),
            notes.join("\n"),
        ],
    };
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}

struct Screen<'a> {
    report: &'a Report,
    now: Timestamp,
    zone: TimeZone,
}

impl Screen<'_> {
    fn headline(&self) -> String {
        let Report { total, plan, limit, .. } = self.report;
        let dollars = Dollars(total.amount.dollars);
        let spent = match (total.amount.share.zip(*limit), plan) {
            _ if total.unpriced_requests == total.requests => "no known cost".into(),
            (Some((share, limit)), _) => format!("{} of the {limit}", Percent(share)),
            (None, Some(_)) => format!("{dollars} at API rates"),
            (None, None) => dollars.to_string(),
        };
        let requests = counted(total.requests, "request", "requests");
        let sessions = counted(total.sessions, "session", "sessions");
        format!("{}: {spent}, in {requests} of {sessions}.", self.period())
    }

    fn nothing(&self) -> String {
        let other_source = match self.report.source {
            Source::Ledger => ", and --transcripts shows sessions without pauseless too",
            Source::Transcripts => "",
        };
        let period = self.period();
        format!("{period}: no request matches.\n--days N looks further back{other_source}.")
    }

    fn period(&self) -> String {
        let period = &self.report.period;
        let (since, until) = (self.time(period.since), self.time(period.until));
        match period.kind {
            PeriodKind::FiveHours if period.until > self.now => format!("Since {since}"),
            PeriodKind::FiveHours => format!("From {since} to {until}"),
            PeriodKind::All => format!("Since {since}"),
            PeriodKind::Today => "Today".into(),
            PeriodKind::Days => format!("Since {}", self.format(period.since, "%Y-%m-%d")),
        }
    }

    fn pace(&self, pace: &Pace) -> String {
        let (limit, resets) = (pace.limit, self.time(pace.resets));
        let used = format!("The {limit} is {:.0}% used", pace.used * 100.0);
        match (pace.outlook, pace.reached_at, pace.used_at_reset) {
            (Outlook::Reset, ..) => format!("The {limit} was reset at {resets}."),
            (Outlook::Reached, ..) => format!("The {limit} is reached, and resets at {resets}."),
            (_, Some(reached), _) => {
                let minutes = elapsed(reached, pace.resets).as_secs().div_ceil(60);
                let early = Elapsed::seconds(minutes as f64 * 60.0);
                let reached = self.time(reached);
                format!(
                    "{used}. At this pace it is reached at {reached}, {early} before its reset."
                )
            }
            (_, _, Some(then)) => format!(
                "{used}. At this pace it lasts, with {:.0}% used at its reset at {resets}.",
                then * 100.0
            ),
            _ => format!("{used}, and resets at {resets}. It is too early to tell the pace."),
        }
    }

    fn causes(&self) -> String {
        let Report { by_cause, total, unseen, limit, plan, .. } = self.report;
        if by_cause.is_empty() {
            return String::new();
        }
        let row = |name: &str, amount: &Amount| {
            let share = amount.share.map(|share| Percent(share).to_string()).unwrap_or_default();
            vec![format!("  {name}"), share, Dollars(amount.dollars).to_string(), part(amount)]
        };
        let dollars = if plan.is_some() { "at API rates" } else { "cost" };
        let part = if self.report.is_weighted { "of plan use" } else { "part" };
        let mut rows = vec![["By cause", "of the limit", dollars, part].map(String::from).to_vec()];
        rows.extend(by_cause.iter().map(|cause| row(cause.name, &cause.amount)));
        rows.push(row("Total", &total.amount));
        // Without a limit's size the table has no shares, and a note names the unseen use.
        if let Some(unseen) = unseen.filter(|_| limit.is_some()) {
            rows.push(vec!["  Not seen here".into(), Percent(unseen.share).to_string()]);
        }
        table(&rows, 1)
    }

    fn sessions(&self) -> String {
        let rows = self.report.sessions.iter().take(MAX_ROWS).map(|session| {
            let label = &session.label;
            vec![
                format!("  {}", label.short_id),
                heading(label, MAX_SESSION_NAME_CHARS).unwrap_or_default(),
                label.repository_name.clone().unwrap_or_default(),
                format!("mostly {}", session.mostly.name()),
                self.amount(&session.amount),
                format!("{} of all", part(&session.amount)),
            ]
        });
        self.section("Dearest sessions", rows.collect(), 4)
    }

    fn events(&self) -> String {
        let rows = self.report.events.iter().take(MAX_ROWS).map(|event| {
            let session = heading(&event.label, MAX_EVENT_NAME_CHARS)
                .unwrap_or_else(|| event.label.short_id.clone());
            let time = format!("  {}", self.time(event.time));
            vec![time, session, event.text.clone(), self.amount(&event.amount)]
        });
        self.section("Dearest events", rows.collect(), 3)
    }

    fn remedies(&self) -> String {
        let lines = self.report.remedies.iter().map(|advice| {
            let bound = if advice.is_upper_bound { "up to" } else { "about" };
            let gain = match (&self.report.plan, advice.gain.share) {
                (Some(_), None) => format!("{} of the plan use", part(&advice.gain)),
                (_, Some(share)) => format!("{} of the limit", Percent(share)),
                (None, None) => Dollars(advice.gain.dollars).to_string(),
            };
            format!("\n  {}: {bound} {gain}\n    {}", advice.text, advice.command)
        });
        match lines.collect::<String>() {
            lines if lines.is_empty() => lines,
            lines => format!("What would have saved most, as estimates that overlap{lines}"),
        }
    }

    /// What the figures rest on, and what they leave out.
    fn notes(&self) -> Vec<String> {
        let Report { source, plan, limit, total, unseen, pace, .. } = self.report;
        let mut notes = Vec::new();
        if *source == Source::Transcripts {
            notes.push("From the agents' transcripts, which lack their auxiliary requests.".into());
        }
        match (plan, limit) {
            _ if total.requests == 0 => {}
            (Some(plan), Some(_)) => notes.push(format!("Shares are estimates, for your {plan}.")),
            (Some(plan), None) if *source == Source::Transcripts && pace.is_empty() => {
                notes.push(format!("They suggest a {plan}. `pauseless run` learns the size of its limits."));
            }
            (Some(plan), None) => notes.push(format!(
                "Shares of the limit of your {plan} appear once its five-hour reading has risen by about 4%."
            )),
            (None, _) => {}
        }
        if let Some(unseen) = unseen {
            let (share, limit) = (unseen.share * 100.0, unseen.limit);
            notes.push(format!(
                "About {share:.0}% of the {limit} was not seen here: other devices, or sessions without pauseless."
            ));
        }
        if total.dollars_paid_otherwise > 0.0 {
            let dollars = Dollars(total.dollars_paid_otherwise);
            let (payer, lacks) = match plan {
                Some(_) => ("A key or another plan", "shares and remedies"),
                None => ("A plan", "remedies"),
            };
            notes.push(format!(
                "{payer} paid {dollars} of the dollars, which the {lacks} leave out."
            ));
        }
        if let count @ 1.. = total.unpriced_requests {
            let requests = counted(count, "request", "requests");
            notes.push(format!(
                "Left out: {requests} with no price. Set prices under [models.\"ID\"]."
            ));
        }
        notes
    }

    /// A title above a table that has no heading of its own. It is empty if there are no rows.
    fn section(&self, title: &str, rows: Vec<Vec<String>>, text_columns: usize) -> String {
        if rows.is_empty() {
            return String::new();
        }
        let limit = self.report.limit.filter(|_| self.report.is_weighted);
        let unit = limit.map(|limit| format!(", in shares of the {limit}")).unwrap_or_default();
        format!("{title}{unit}{}", table(&[vec![Vec::new()], rows].concat(), text_columns))
    }

    /// A share of the limit where the report goes by that, and otherwise dollars.
    fn amount(&self, amount: &Amount) -> String {
        match amount.share.filter(|share| self.report.is_weighted && *share > 0.0) {
            Some(share) => Percent(share).to_string(),
            None => Dollars(amount.dollars).to_string(),
        }
    }

    /// A time has only as much of its date as tells it from today.
    fn time(&self, time: Timestamp) -> String {
        let [day, today] = [time, self.now].map(|it| self.zone.to_datetime(it).date());
        let format = match (day == today, day.year() == today.year()) {
            (true, _) => "%H:%M",
            (false, true) => "%b %-d %H:%M",
            (false, false) => "%Y-%m-%d %H:%M",
        };
        self.format(time, format)
    }

    fn format(&self, time: Timestamp, format: &str) -> String {
        self.zone.to_datetime(time).strftime(format).to_string()
    }
}

fn part(amount: &Amount) -> String {
    format!("{:.0}%", amount.part * 100.0)
}

/// The session's name or title, cut to so many characters.
fn heading(label: &Label, most: usize) -> Option<String> {
    let heading = label.heading()?;
    Some(match heading.char_indices().nth(most) {
        Some((end, _)) => format!("{}…", heading[..end].trim_end()),
        None => heading.into(),
    })
}

const MAX_ROWS: usize = 3;
const MAX_SESSION_NAME_CHARS: usize = 28;
const MAX_EVENT_NAME_CHARS: usize = 20;
