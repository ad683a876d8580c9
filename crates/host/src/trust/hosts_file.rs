//! The lines of the hosts file that send the API's host to this computer.

use std::io::{self, Seek, SeekFrom, Write};
use std::net::IpAddr;

use crate::service::Script;

pub const PATH: &str = "/etc/hosts";

pub fn is_redirected() -> bool {
    fs_err::read(PATH).is_ok_and(|text| lines(&text).any(is_ours))
}

/// A line of someone else's that names the API's host, and would win over ours.
pub fn rival(host: &str) -> Option<String> {
    let text = fs_err::read(PATH).ok()?;
    let mut theirs = lines(&text).filter(|line| !is_ours(line)).map(String::from_utf8_lossy);
    let rival = theirs.find(|line| {
        let entry = line.split('#').next().unwrap_or_default();
        entry.split_whitespace().any(|name| name.eq_ignore_ascii_case(host))
    });
    Some(rival?.trim().to_owned())
}

/// Points the host at `addresses`, or with none takes our lines out. Says if that changed anything.
pub fn redirect(host: &str, addresses: &[IpAddr]) -> io::Result<bool> {
    let ours: Vec<_> = addresses.iter().map(|ip| format!("{ip} {host} {MARK}")).collect();
    set_our_lines(&ours)
}

/// Takes our lines out, whichever host they name.
pub fn release() -> io::Result<()> {
    set_our_lines(&[]).map(drop)
}

fn set_our_lines(ours: &[String]) -> io::Result<bool> {
    let old = fs_err::read(PATH)?;
    let present = lines(&old).filter(|line| is_ours(line)).map(<[u8]>::trim_ascii);
    if present.eq(ours.iter().map(String::as_bytes)) {
        return Ok(false);
    }
    let new = with_lines(&old, ours);
    // In place, since the file may be a mount or carry a security label, and only from the first
    // difference on, so that no reader ever finds it empty.
    let same = old.iter().zip(&new).take_while(|(old, new)| old == new).count();
    let mut file = fs_err::OpenOptions::new().write(true).open(PATH)?;
    file.seek(SeekFrom::Start(same as u64))?;
    file.write_all(&new[same..])?;
    file.set_len(new.len() as u64)?;
    file.sync_all()?;
    _ = flush_caches().run_as_root();
    Ok(true)
}

/// Ours stand last. A file that ends without a line break goes on doing so.
fn with_lines(text: &[u8], ours: &[String]) -> Vec<u8> {
    let mut all: Vec<_> = lines(text).filter(|line| !is_ours(line)).collect();
    let end = all.len() - usize::from(all.last().is_some_and(|last| last.is_empty()));
    all.splice(end..end, ours.iter().map(String::as_bytes));
    all.join(&b'\n')
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|byte| *byte == b'\n')
}

fn is_ours(line: &[u8]) -> bool {
    line.trim_ascii_end().ends_with(MARK.as_bytes())
}

fn flush_caches() -> Script {
    match cfg!(target_os = "macos") {
        true => Script::default().attempt(["dscacheutil", "-flushcache"]).attempt([
            "killall",
            "-HUP",
            "mDNSResponder",
        ]),
        false => Script::default().attempt(["nscd", "--invalidate", "hosts"]),
    }
}

const MARK: &str = "# added by pauseless";

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn our_lines_come_out_as_they_went_in() {
        let ours = ["127.0.0.1", "::1"].map(|address| format!("{address} api.example.com {MARK}"));
        for text in
            [&b""[..], b"\n", b"::1 a", b"::1 a\n", b"::1 a\r\n\r\n", b"# caf\xe9\n::1 a\n\n"]
        {
            let redirected = with_lines(text, &ours);
            assert_eq!(lines(&redirected).filter(|line| is_ours(line)).count(), 2);
            assert_eq!(with_lines(&redirected, &[]), text);
        }
    }
}
