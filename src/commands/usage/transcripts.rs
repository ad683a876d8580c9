//! The report from the agents' own transcripts, for sessions that the gateway has not seen.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use client::ClientApp;
use client::usage::Billed;
use config::Settings;
use config::checkout::Checkout;
use config::models::Model;
use engine::cost::plan::{Calibration, Load, MAX_SAMPLE_AGE, Sample};
use engine::label::{self, Label};
use engine::learned::stable_hash;
use engine::time::elapsed;
use engine::usage::{Account, Period, Pricing, Request, Setup, Source, Span, Tally, likely_reset};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use super::files::{self, Session};
use super::{Answer, Args, Skipped};
use crate::CLIENTS;
use crate::commands::stats;

pub fn report(args: &Args, settings: &Settings, now: Timestamp) -> anyhow::Result<Answer> {
    let period_until = |reset| Period::new(args.span(), reset, now, TimeZone::system());
    let earliest = period_until(None).since.min(now.checked_sub(LOOKBACK)?);
    let mut skipped = Skipped::default();
    let all = files::sessions(args.agent, earliest, &mut skipped);
    let labels = labels(&all);
    let chosen = choose(args, &all, &labels)?;

    let payer = payer(&chosen, args.span(), period_until(None).since);
    // The files do not name the account, so all of a client's sessions on a plan count as one.
    let is_payers = |session: &Session| match payer {
        Some(client) => session.log.shows_plan && session.client.id() == client.id(),
        None => !session.log.shows_plan,
    };
    let plan = payer.map(|client| {
        let spec = client.api().spec();
        let mut samples = samples(all.iter().filter(|session| is_payers(session)), settings);
        let last = samples.last().map_or(now, |sample| sample.started);
        samples.retain(|sample| elapsed(sample.started, last) <= MAX_SAMPLE_AGE);
        let calibration = Calibration::of(&samples, spec.plan_at_api_rates);
        Account { name: spec.plan_name.into(), calibration, settings: settings.plan, samples }
    });
    let period = period_until(plan.as_ref().and_then(|plan| reset_of(&plan.samples)));

    let mut tally = Tally::new(Setup { source: Source::Transcripts, settings }, period, plan);
    for session in chosen {
        let models = models(session, settings);
        let hashes: Vec<_> = session.log.models.iter().map(stable_hash).collect();
        let is_payers = is_payers(session);
        let requests = session.log.requests.iter().map(|billed| Request {
            started: billed.time,
            subagent: billed.subagent,
            model: hashes[billed.model],
            usage: billed.usage,
            pricing: pricing(billed, &models),
            // A plan does not cover fast mode.
            is_paid_otherwise: !is_payers || (payer.is_some() && billed.premium.fast),
            ..Request::default()
        });
        tally.add_session(&session.id, session.client.usage_facts(), requests);
    }
    let mut report = tally.finish(now, args.session.is_some() || args.repository.is_some());
    report.name_sessions(|id| {
        let session = &all[all.binary_search_by(|session| session.id.as_str().cmp(id)).ok()?];
        Some(with_words(labels.get(id)?.clone(), session))
    });
    Ok(Answer { report, skipped })
}

/// Each session's label by its id, without the name and the title, which take long to mask.
fn labels(sessions: &[Session]) -> HashMap<String, Label> {
    let mut repositories = HashMap::<&Path, _>::new();
    let mut labels = HashMap::new();
    for Session { id, client, log } in sessions {
        let repository = log.folder.as_deref().map(|folder| {
            repositories.entry(folder).or_insert_with(|| Checkout::of(folder).repository).clone()
        });
        let (client, branch) = (client.id().to_owned(), log.branch.clone());
        labels.insert(id.clone(), Label { client, branch, ..Label::new(id, repository) });
    }
    label::tell_apart(labels.values_mut());
    labels
}

fn with_words(label: Label, Session { log, .. }: &Session) -> Label {
    let [name, title] = [&log.name, &log.prompt].map(|it| it.as_deref().map(conversation::title));
    Label { name, title, ..label }
}

/// The sessions that the user's options leave.
fn choose<'a>(
    args: &Args,
    all: &'a [Session],
    labels: &HashMap<String, Label>,
) -> anyhow::Result<Vec<&'a Session>> {
    let mut chosen = Vec::from_iter(all);
    if let Some(name) = &args.session {
        let named =
            all.iter().map(|session| (session, with_words(labels[&session.id].clone(), session)));
        let named: Vec<_> = named.collect();
        let (session, label) =
            label::find(name, &named, |(_, label)| label).map_err(|error| match error {
                label::Unmatched::None(_) => anyhow::anyhow!(
                    "{error}; `pauseless usage --transcripts --days 30` lists the dearest"
                ),
                error => error.into(),
            })?;
        eprintln!("Session {label}");
        chosen = vec![session];
    }
    if let Some(name) = &args.repository {
        let repository = stats::repository_named(name, labels)?;
        chosen.retain(|it| labels[&it.id].repository.as_deref() == Some(Path::new(&repository)));
    }
    Ok(chosen)
}

/// The client whose plan the report is about: that of the latest session for the current period, and
/// otherwise the one that was sent most since `since`. It is `None` if that was on a key.
fn payer(sessions: &[&Session], span: Span, since: Timestamp) -> Option<&'static dyn ClientApp> {
    let plan_of = |session: &Session| session.log.shows_plan.then_some(session.client.id());
    let id = if span == Span::Current {
        plan_of(
            sessions.iter().max_by_key(|session| session.log.requests.last().map(|it| it.time))?,
        )
    } else {
        let mut sent = BTreeMap::<_, u64>::new();
        for session in sessions {
            let counted = session.log.requests.iter().filter(|billed| billed.time >= since);
            *sent.entry(plan_of(session)).or_default() +=
                counted.map(|it| it.usage.context()).sum::<u64>();
        }
        sent.into_iter().max_by_key(|(_, tokens)| *tokens)?.0
    };
    id.map(|id| CLIENTS.find(Some(id)))
}

/// The requests of these sessions that their plan paid for, in order of time.
fn samples<'a>(sessions: impl Iterator<Item = &'a Session>, settings: &Settings) -> Vec<Sample> {
    let mut samples = Vec::new();
    for session in sessions {
        let models = models(session, settings);
        let covered = session.log.requests.iter().filter(|billed| !billed.premium.fast);
        samples.extend(covered.map(|billed| Sample {
            started: billed.time,
            ended: billed.time,
            load: pricing(billed, &models).map(|pricing| Load::of(billed.usage, &pricing.paid)),
            reading: billed.reading,
        }));
    }
    samples.sort_by_key(|sample| sample.started);
    samples
}

/// The end of the latest five-hour period: as the plan reported it, or else as the times suggest.
fn reset_of(samples: &[Sample]) -> Option<Timestamp> {
    let last = samples.last()?.started;
    match samples.iter().rfind(|sample| sample.reading != Default::default()) {
        Some(reported) => reported.reading.five_hour?.resets.filter(|reset| *reset > last),
        None => likely_reset(samples.iter().map(|sample| sample.started)),
    }
}

/// In the order of the session's list of models.
fn models(session: &Session, settings: &Settings) -> Vec<Model> {
    session.log.models.iter().map(|id| settings.models.get(id, false)).collect()
}

fn pricing(billed: &Billed, models: &[Model]) -> Option<Pricing> {
    Pricing::new(models[billed.model], billed.premium, billed.tier)
}

/// Files this old are read for any period. They show where a five-hour period began, and how large
/// a plan's limits are.
const LOOKBACK: SignedDuration = SignedDuration::from_hours(48);
