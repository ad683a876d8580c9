//! The login keychain, through the system's `security`.
//!
//! An item trusts the program that made it, and an unsigned one is known by its hash. So an item
//! that pauseless made itself would raise a dialog after each upgrade, at a limit with no one there.
//! Version 0.1 made such items, under the same service and account. For each of those, macOS asks
//! once whether `security` may read it.

use std::path::Path;
use std::process::Output;

use tokio::process::Command;

use super::{Action, PATIENCE, SERVICE};
use crate::program;

#[cfg(target_os = "macos")]
pub(super) fn carry_out(name: &str, action: Action) -> Result<Option<String>, String> {
    with_program(Path::new("/usr/bin/security"), name, action)
}

fn with_program(security: &Path, name: &str, action: Action) -> Result<Option<String>, String> {
    let runtime = crate::runtime().map_err(|error| error.to_string())?;
    let run = |args: &[&str], input: &str| {
        let mut command = Command::new(security);
        let output =
            runtime.block_on(program::output(command.args(args), input.as_bytes(), PATIENCE));
        output.map_err(|error| format!("cannot run `security`: {error}"))
    };
    let read = || {
        let output = run(&["find-generic-password", "-s", SERVICE, "-a", name, "-g"], "")?;
        let unreadable = || "`security` printed no password".to_owned();
        found(output)?.map(|printed| password(&printed).ok_or_else(unreadable)).transpose()
    };
    match action {
        Action::Get => read(),
        Action::Delete => found(run(&["delete-generic-password", "-s", SERVICE, "-a", name], "")?),
        Action::Set(secret) => {
            // On its input, since other users can see a program's arguments.
            let line = format!(
                "add-generic-password -U -s {SERVICE} -a {} -w {}\n",
                quote(name)?,
                quote(&secret)?
            );
            if line.len() > MAX_LINE_BYTES {
                return Err("the secret is too long for `security`".into());
            }
            let status = run(&["-i"], &line)?.status;
            // In this mode its status may not tell, and its complaint may quote the line.
            match read()? {
                Some(stored) if stored == secret => Ok(Some(String::new())),
                _ => Err(format!("`security` did not store the secret ({status})")),
            }
        }
    }
}

/// What it printed on its standard error, or `None` if there is no such item.
fn found(output: Output) -> Result<Option<String>, String> {
    let printed = String::from_utf8_lossy(&output.stderr).into_owned();
    match output.status.code() {
        Some(0) => Ok(Some(printed)),
        Some(NOT_FOUND) => Ok(None),
        Some(NO_DIALOG) => Err("it is locked, and no dialog can be shown".into()),
        _ => Err(format!("`security` failed ({})", output.status)),
    }
}

/// `-g` prints plain ASCII in quotes, and all else as hex. With `-w` the two would look alike.
fn password(printed: &str) -> Option<String> {
    let value = printed.lines().find_map(|line| line.strip_prefix("password:"))?.trim_start();
    let Some(hex) = value.strip_prefix("0x") else {
        let text = value.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
        return text.or(value.is_empty().then_some("")).map(str::to_owned);
    };
    let pairs = hex.split(' ').next()?.as_bytes().chunks(2);
    let bytes = pairs.map(|pair| u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok());
    String::from_utf8(bytes.collect::<Option<_>>()?).ok()
}

/// One word of a command for `security -i`, where a line break would start another command.
fn quote(text: &str) -> Result<String, String> {
    if text.chars().any(char::is_control) {
        return Err("a name or a secret with a control character cannot be stored".into());
    }
    Ok(format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"")))
}

const NO_DIALOG: i32 = 36;
const NOT_FOUND: i32 = 44;
/// It would take the rest of a longer line for the next command.
const MAX_LINE_BYTES: usize = 4_000;

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    /// Keeps one item beside itself, and notes its arguments.
    const SECURITY: &str = r#"#!/bin/sh
cd "$(dirname "$0")"
echo "$*" >> arguments
[ -e locked ] && exit 36
case $1 in
-i) read -r line; eval "set -- $line"; printf %s "$6" > account; printf %s "$8" > item; exit ;;
esac
[ -e item ] && [ "$3" = pauseless ] && [ "$5" = "$(cat account)" ] || exit 44
case $1 in
delete-*) rm item ;;
find-*) echo "password: 0x$(od -An -v -tx1 item | tr -d ' \n')  \"...\"" >&2 ;;
esac
"#;

    #[test]
    fn a_secret_goes_in_on_the_input_and_comes_back_whole() {
        let folder = tempfile::tempdir().unwrap();
        let security = folder.path().join("security");
        std::fs::write(&security, SECURITY).unwrap();
        std::fs::set_permissions(&security, PermissionsExt::from_mode(0o700)).unwrap();
        let act = |action| with_program(&security, "hotspot \"Jo's\" phone", action);
        let secret = "pass wört \"\\ -U";

        assert_eq!(act(Action::Get), Ok(None));
        act(Action::Set(secret.into())).unwrap();
        assert_eq!(act(Action::Get), Ok(Some(secret.into())));
        assert!(
            !std::fs::read_to_string(folder.path().join("arguments")).unwrap().contains("wört")
        );
        for refused in ["a\ndelete-keychain".into(), "k".repeat(5_000)] {
            assert!(act(Action::Set(refused)).is_err());
        }
        assert!(act(Action::Delete).unwrap().is_some() && act(Action::Delete) == Ok(None));
        std::fs::write(folder.path().join("locked"), "").unwrap();
        assert!(act(Action::Get).unwrap_err().contains("locked"));
    }

    #[test]
    fn a_key_that_looks_like_hex_stays_as_it_is() {
        assert_eq!(password("password: \"0x6162\"\n").as_deref(), Some("0x6162"));
        assert_eq!(password("password: 0x6162 \n").as_deref(), Some("ab"));
    }
}
