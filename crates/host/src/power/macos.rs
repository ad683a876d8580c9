//! Power on macOS, through `pmset` and `ioreg`.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use engine::awake::Reading;
use futures_util::stream::{self, BoxStream, StreamExt};
use jiff::Timestamp;
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::program::{after, ask, command};

pub async fn read(with_input: bool) -> Result<Reading> {
    let (on_mains, battery) = supply().await?;
    let lid_shut = super::require_lid(lid_shut().await?, battery)?;
    let input = if with_input { last_input().await? } else { None };
    Ok(Reading { on_mains, battery, lid_shut, hot: is_hot().await?, input })
}

/// Whether it is plugged in, and the battery's charge.
pub async fn supply() -> Result<(bool, Option<u8>)> {
    let output = ask("pmset", &["-g", "batt"]).await?;
    // The battery's own line can say "not charging" or "discharging" while plugged in.
    let source = after(&output, SOURCE).context("pmset does not name the power source")?;
    let charge = after(&output, "-InternalBattery")
        .and_then(|line| line.split_once('%')?.0.split_whitespace().last()?.parse().ok());
    Ok((source == "'AC Power'", charge))
}

/// `None` if there is no lid.
pub async fn lid_shut() -> Result<Option<bool>> {
    let output = ask("ioreg", &["-r", "-k", "AppleClamshellState", "-d", "4"]).await?;
    Ok(after(&output, "\"AppleClamshellState\" =").map(|state| state == "Yes"))
}

pub fn changes() -> Result<BoxStream<'static, ()>> {
    let mut pmset = command("pmset", &["-g", "pslog"]);
    let mut child = pmset.stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let lines = BufReader::new(child.stdout.take().expect("it was piped")).lines();
    let changes = stream::unfold((child, lines), async |(child, mut lines)| {
        while !lines.next_line().await.ok()??.contains(SOURCE) {}
        Some(((), (child, lines)))
    });
    Ok(changes.boxed())
}

pub async fn sleep_disabled() -> Result<bool> {
    // The line is missing if the setting was never made.
    Ok(after(&ask("pmset", &["-g"]).await?, "SleepDisabled") == Some("1"))
}

/// Needs root.
pub async fn set_sleep_disabled(disabled: bool) -> Result<()> {
    let value = if disabled { "1" } else { "0" };
    ask("pmset", &["-a", "disablesleep", value]).await?;
    ensure!(sleep_disabled().await? == disabled, "`pmset -a disablesleep {value}` had no effect");
    Ok(())
}

/// Does what shutting the lid would have done. A Mac with power and a monitor stays on.
pub async fn sleep_if_shut(on_mains: bool) -> Result<()> {
    if lid_shut().await? == Some(true) && !(on_mains && has_monitor().await) {
        ask("pmset", &["sleepnow"]).await?;
    }
    Ok(())
}

pub async fn darken() -> Result<()> {
    if !has_monitor().await {
        ask("pmset", &["displaysleepnow"]).await?;
    }
    Ok(())
}

/// In doubt there is none, so that the Mac sleeps.
async fn has_monitor() -> bool {
    let output = ask("system_profiler", &["SPDisplaysDataType"]).await.unwrap_or_default();
    output.matches(" Resolution:").count() > output.matches("Connection Type: Internal").count()
}

/// The levels are nominal, moderate, heavy, trapping and sleeping.
async fn is_hot() -> Result<bool> {
    let key = "com.apple.system.thermalpressurelevel";
    let output = ask("notifyutil", &["-g", key]).await?;
    let level = after(&output, key).and_then(|level| level.parse::<u32>().ok());
    Ok(level.context("notifyutil does not give the thermal pressure")? >= 2)
}

async fn last_input() -> Result<Option<Timestamp>> {
    let output = ask("ioreg", &["-c", "IOHIDSystem", "-d", "4"]).await?;
    let idle = after(&output, "\"HIDIdleTime\" =").and_then(|nanos| nanos.parse().ok());
    Ok(idle.map(|nanos| Timestamp::now() - Duration::from_nanos(nanos)))
}

const SOURCE: &str = "Now drawing from";
