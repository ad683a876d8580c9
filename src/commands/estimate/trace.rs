//! A trace: one main conversation as CSV, with a row for each request.

use std::io::BufRead;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use client::transcript::{Conversation, Recorded, Transcript};
use csv::StringRecord;
use engine::cost::Lifetime;
use engine::replay::Request;
use jiff::Timestamp;

pub fn read(mut input: impl BufRead) -> anyhow::Result<Transcript> {
    // Spreadsheets also save with semicolons or tabs, and neither occurs within a value.
    let start = input.fill_buf()?;
    let count = |delimiter: &u8| start.iter().filter(|byte| *byte == delimiter).count();
    let delimiter = [b'\t', b';', b','].into_iter().max_by_key(count).unwrap_or(b',');
    let mut rows = csv::ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .trim(csv::Trim::All)
        .from_reader(input)
        .into_records()
        .filter(|row| !row.as_ref().is_ok_and(|row| row.iter().all(str::is_empty)));
    let mut transcript = Transcript::default();
    let Some(header) = rows.next().transpose()? else { return Ok(transcript) };
    let columns = Columns::of(&header)?;

    let mut requests = Vec::<Recorded>::new();
    for row in rows {
        let row = row?;
        let last = requests.last_mut().map(|last| &mut last.request);
        let line = || format!("line {}", row.position().map_or(0, csv::Position::line));
        let request = columns.request(&row, last.as_deref()).with_context(line)?;
        if let Some(last) = last {
            // A tool's result is the only sign that the reply before it called a tool.
            last.called_tool = !request.after_prompt;
        }
        let model = transcript.model_number(text(&row, columns.model));
        requests.push(Recorded {
            request,
            model,
            premium: Default::default(),
            tier: Default::default(),
            identity: None,
        });
    }
    transcript.conversations.push(Conversation { main: true, head: None, requests });
    Ok(transcript)
}

/// A column's name, and its place if the file has it.
type Column = (&'static str, Option<usize>);

struct Columns {
    count: usize,
    t: Column,
    dur: Column,
    kind: Column,
    context: Column,
    output: Column,
    ttl: Column,
    model: Column,
    compacted: Column,
}

impl Columns {
    fn of(header: &StringRecord) -> anyhow::Result<Self> {
        let optional = |name| (name, header.iter().position(|it| it.eq_ignore_ascii_case(name)));
        let required = |name| match optional(name) {
            (_, None) => bail!(
                "the first row names no `{name}` column: a trace starts with a header that has \
                 t, kind, context, output, ttl and compacted"
            ),
            column => Ok(column),
        };
        Ok(Self {
            count: header.len(),
            t: required("t")?,
            dur: optional("dur"),
            kind: required("kind")?,
            context: required("context")?,
            output: required("output")?,
            ttl: required("ttl")?,
            model: optional("model"),
            compacted: required("compacted")?,
        })
    }

    fn request(&self, row: &StringRecord, last: Option<&Request>) -> anyhow::Result<Request> {
        ensure!(
            row.iter().skip(self.count).all(str::is_empty),
            "more values than the header has names: write numbers without commas"
        );
        let seconds = |column| number(row, column).map(Duration::from_secs_f64);
        let tokens = |column: Column| {
            let count = number(row, column)?;
            ensure!(count.fract() == 0.0, "`{}` is {count}: write a whole number", column.0);
            Ok(count as u32)
        };
        let given = |column| !text(row, column).is_empty();
        let started = Timestamp::UNIX_EPOCH + seconds(self.t)?;
        Ok(Request {
            started: last.map_or(started, |last| started.max(last.started)),
            took: if given(self.dur) { seconds(self.dur)? } else { Duration::ZERO },
            context: tokens(self.context)?,
            output: tokens(self.output)?,
            lifetime: match given(self.ttl).then(|| tokens(self.ttl)).transpose()? {
                Some(300) => Lifetime::FiveMinutes,
                Some(3_600) | None => Lifetime::Hour,
                Some(other) => bail!("`ttl` is {other}: write 300 or 3600"),
            },
            after_prompt: match &*text(row, self.kind).to_lowercase() {
                "prompt" => true,
                "tool" => false,
                other => bail!("`kind` is {other:?}: write prompt or tool"),
            },
            after_compaction: match &*text(row, self.compacted).to_lowercase() {
                "auto" | "manual" => true,
                "" => false,
                other => bail!("`compacted` is {other:?}: write auto, manual or nothing"),
            },
            user_compacted: text(row, self.compacted).eq_ignore_ascii_case("manual"),
            called_tool: false,
        })
    }
}

fn text(row: &StringRecord, (_, place): Column) -> &str {
    place.and_then(|place| row.get(place)).unwrap_or_default()
}

fn number(row: &StringRecord, column: Column) -> anyhow::Result<f64> {
    let text = text(row, column);
    text.parse().ok().filter(|number| (0.0..=f64::from(u32::MAX)).contains(number)).with_context(
        || format!("`{}` is {text:?}: write a plain number, such as 1500 or 2.5", column.0),
    )
}
