//! Being a good guest in the repository.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use control::handoff::{Job, State};
use sim::AgentConfig;
use testkit::{Home, Ran};

use crate::handoffs::rig::{Repository, Session, answer, start};

const TEXT: &str = "The lexer is half done.";

fn hand_off(home: &Home) -> Job {
    Session::new(home).work().end().outcome()
}

#[track_caller]
fn assert_committed(home: &Home, job: &Job) {
    assert_eq!(job.commit, Some(home.git("rev-parse --short HEAD")), "{job}");
    assert_eq!(home.git("show --name-only --format="), "HANDOFF.md");
    assert!(home.git("show HEAD:HANDOFF.md").contains(TEXT));
}

/// The section is written, and git is as it was.
#[track_caller]
fn assert_not_committed(home: &Home, session: Session, why: &str) {
    let state = || ["rev-list --all HEAD", "ls-files --stage"].map(|args| home.git(args));
    let (before, sections) = (state(), home.handoff().matches(TEXT).count());
    let job = session.end().outcome();
    assert_eq!((job.state, &job.commit), (State::Written, &None), "{job}");
    assert!(job.to_string().contains(why), "{job}");
    assert_eq!((state(), home.handoff().matches(TEXT).count()), (before, sections + 1));
}

fn hook(home: &Home, name: &str, script: &str) {
    let path = home.write(&format!("project/.git/hooks/{name}"), script);
    fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
}

#[test]
fn staged_and_unstaged_work_stays_so_in_the_file_itself_too() {
    let (_sim, home) = start();
    for name in ["src/parser.rs", "HANDOFF.md"] {
        home.write(&format!("project/{name}"), "staged\n");
        home.git(&format!("add {name}"));
        home.write(&format!("project/{name}"), "staged\nunstaged\n");
    }
    home.write("project/new.txt", "untracked");
    let status = home.git("status --porcelain");

    assert_committed(&home, &hand_off(&home));
    assert_eq!(home.git("status --porcelain"), status);
    assert!(!home.git("show HEAD:HANDOFF.md").contains("staged"));
    assert!(home.git("show :HANDOFF.md").ends_with("-->\n\nstaged"));
    assert!(home.handoff().ends_with("-->\n\nstaged\nunstaged\n"));
    assert_eq!(home.git("show :src/parser.rs"), "staged");
    assert_eq!(home.read("project/src/parser.rs"), "staged\nunstaged\n");
}

#[test]
fn line_endings_and_the_mode_stay_however_git_converts_them() {
    for (when_added, later) in [("false", "false"), ("true", "true"), ("false", "true")] {
        let (_sim, home) = start();
        let path = home.write("project/HANDOFF.md", "\u{feff}# Notes\r\n\r\nMine.\r\n");
        fs::set_permissions(&path, PermissionsExt::from_mode(0o640)).unwrap();
        home.git(&format!("-c core.autocrlf={when_added} commit -qam notes"));
        home.git(&format!("config core.autocrlf {later}"));

        assert_committed(&home, &hand_off(&home));
        let text = home.handoff();
        assert!(text.starts_with("\u{feff}# Notes\r\n\r\n<!--") && text.ends_with("\nMine.\r\n"));
        assert_eq!(text.matches('\n').count(), text.matches("\r\n").count());
        assert!(home.git("show --numstat --format=").ends_with("\t0\tHANDOFF.md"));
        assert_eq!(home.git("status --porcelain"), "");
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o640);
    }
}

#[test]
fn a_file_that_git_encrypts_is_committed_encrypted() {
    let (_sim, home) = start();
    let rot13 = "tr a-z n-za-m";
    home.write("project/.git/info/attributes", "HANDOFF.md filter=rot\n");
    let filter = format!("[filter \"rot\"]\nclean = {rot13}\nsmudge = {rot13}\n");
    home.write(".gitconfig", home.read(".gitconfig") + &filter);
    assert!(hand_off(&home).commit.and(hand_off(&home).commit).is_some());
    assert_eq!(home.git("show HEAD:HANDOFF.md").matches("Tur yrkre").count(), 2);
    assert_eq!(home.git("status --porcelain"), "");
}

#[test]
fn the_first_commit_of_a_repository_may_be_the_handoff() {
    let (_sim, home) = start();
    home.git("update-ref -d HEAD");
    home.git("rm -q --cached HANDOFF.md");
    assert_committed(&home, &hand_off(&home));
    assert_eq!(home.git("status --porcelain"), "A  src/parser.rs");
}

#[test]
fn nothing_is_committed_in_the_middle_of_the_users_git_work() {
    let (_sim, home) = start();
    for (branch, text) in [("-b side main", "side\n"), ("main", "main\n")] {
        home.git(&format!("checkout -q {branch}"));
        home.write("project/src/parser.rs", text);
        home.git("commit -qam change");
    }
    for (command, why) in [
        ("merge side", "a merge is under way"),
        ("rebase side", "a rebase is under way"),
        ("cherry-pick side", "a cherry-pick is under way"),
        ("checkout --detach", "HEAD is detached"),
        ("checkout side", "the session was on main, and side is checked out"),
    ] {
        let session = Session::new(&home).work();
        home.try_git(&home.project, command);
        assert_not_committed(&home, session, why);
        assert!(home.handoff().contains(" · main · Mend the parser\n"));
        home.try_git(&home.project, "rebase --abort");
        home.git("checkout -qf main");
    }
}

#[test]
fn nothing_is_committed_that_the_user_keeps_out_of_git() {
    let (_sim, home) = start();
    home.set(&[("handoff.commit", "false")]);
    assert_not_committed(&home, Session::new(&home).work(), "handoff.commit is off");
    home.set(&[("handoff.commit", "true")]);
    home.git("update-index --skip-worktree HANDOFF.md");
    assert_not_committed(&home, Session::new(&home).work(), "told to overlook");
    home.git("update-index --force-remove HANDOFF.md");
    assert_not_committed(&home, Session::new(&home).work(), "removal of HANDOFF.md is staged");
    home.write("project/.gitignore", "HANDOFF.md\n");
    home.git("commit -qm remove");
    assert_not_committed(&home, Session::new(&home).work(), "git ignores HANDOFF.md");
}

#[test]
fn nothing_is_committed_without_an_identity_or_past_a_held_lock() {
    let (_sim, home) = start();
    let lock = home.write("project/.git/index.lock", "");
    assert_not_committed(&home, Session::new(&home).work(), "another git command was at work");
    fs::remove_file(lock).unwrap();
    home.write(".gitconfig", "");
    assert_not_committed(&home, Session::new(&home).work(), "git has no identity here");
}

#[test]
fn hooks_may_refuse_the_commit_but_not_add_to_it_or_push_it() {
    let (_sim, home) = start();
    home.write("project/src/parser.rs", "unfinished\n");
    hook(&home, "pre-commit", "#!/bin/sh\ngit add -A");
    hook(&home, "commit-msg", "printf '\\nChange-Id: I1\\n' >> \"$1\"");
    hook(&home, "post-commit", "#!/bin/sh\necho pushed > ~/pushed");
    assert_committed(&home, &hand_off(&home));
    assert_eq!(
        home.git("log -1 --format=%B"),
        "docs: handoff for Mend the parser\n\nChange-Id: I1"
    );
    assert_eq!(home.git("status --porcelain"), " M src/parser.rs");
    assert_eq!(home.read("pushed"), "");

    hook(&home, "pre-commit", "#!/bin/sh\necho lint is unhappy; exit 1");
    let why = "the pre-commit hook failed: lint is unhappy";
    assert_not_committed(&home, Session::new(&home).work(), why);
    testkit::eventually("the notification", || home.read("notifications").contains("hook failed"));
    assert!(
        !home.read("notifications").contains("unhappy")
            && !home.read("notifications").contains("Mend")
    );

    assert!(home.run(&["handoff", "status"]).ok().contains("unhappy"));
    home.run(&["forget", "--all"]).ok();
    assert!(!home.run(&["handoff", "status"]).ok().contains("unhappy"));
}

#[test]
fn a_commit_that_the_user_makes_meanwhile_is_kept() {
    let (_sim, home) = start();
    home.write("project/src/parser.rs", "two\n");
    let script = "#!/bin/sh\nrm \"$0\"; unset GIT_INDEX_FILE; git commit -qm mine src/parser.rs";
    hook(&home, "pre-commit", script);
    assert_committed(&home, &hand_off(&home));
    assert_eq!(home.git("log --format=%s"), "docs: handoff for Mend the parser\nmine\nstart");
    assert_eq!(home.git("status --porcelain"), "");
}

#[test]
#[ignore = "needs ssh-keygen and gpg"]
fn commits_are_signed_unless_that_needs_a_prompt() {
    let (_sim, home) = start();
    home.git("config commit.gpgSign true");
    home.install("pinentry", r#"echo asked > "$HOME/asked""#);
    home.write(
        ".gnupg/gpg-agent.conf",
        format!("pinentry-program {}/bin/pinentry", home.root.display()),
    );
    let run = |program, args: &[&str]| Ran::of(home.program(program).args(args), "").ok();
    for (name, passphrase) in [("open", ""), ("locked", "made up")] {
        let file = home.root.join(name).display().to_string();
        run("ssh-keygen", &["-q", "-t", "ed25519", "-N", passphrase, "-f", &file]);
        run("gpg", &["--batch", "--passphrase", passphrase, "--quick-gen-key", name, "ed25519"]);
        for (format, key) in [("ssh", &*file), ("openpgp", name)] {
            home.git(&format!("config gpg.format {format}"));
            home.git(&format!("config user.signingKey {key}"));
            if passphrase.is_empty() {
                assert_committed(&home, &hand_off(&home));
                assert!(home.git("cat-file commit HEAD").contains("gpgsig"));
            } else {
                assert_not_committed(&home, Session::new(&home).work(), "signing needs a prompt");
            }
        }
    }
    run("gpgconf", &["--kill", "gpg-agent"]);
    assert_eq!(home.read("asked"), "");
}

#[test]
fn worktrees_and_submodules_have_handoffs_of_their_own() {
    let (_sim, home) = start();
    home.git("-c protocol.file.allow=always submodule add -q ./ inner");
    home.git("worktree add -q -b side ../tree");
    home.git("worktree add -q -b entered .claude/worktrees/entered");
    let head = home.git("rev-parse main");
    for (folder, branch) in [
        ("tree", "side"),
        ("project/inner", "main"),
        ("project/.claude/worktrees/entered", "entered"),
    ] {
        let root = home.root.join(folder);
        let mut session =
            Session::with(&home, &root.join("src"), home.url(), AgentConfig::default());
        if branch == "entered" {
            session.env.push(("CLAUDE_PROJECT_DIR", home.project.display().to_string()));
        }
        let job = session.work().end().outcome();
        assert_eq!((&job.repository, job.branch.as_deref()), (&root, Some(branch)));
        assert!(home.try_git(&root, "show HEAD:HANDOFF.md").ok().contains(TEXT), "{job}");
        assert_eq!(home.try_git(&root, "status --porcelain").ok(), "");
    }
    assert_eq!((home.git("rev-parse main"), home.handoff()), (head, String::new()));
}

#[test]
fn a_symlink_is_followed_only_to_markdown_inside_the_repository() {
    let (_sim, home) = start();
    let link = |target: &str| {
        fs::remove_file(home.project.join("HANDOFF.md")).unwrap();
        symlink(target, home.project.join("HANDOFF.md")).unwrap();
    };
    for target in ["../outside.md", ".git/notes.md", ".env"] {
        home.write(&format!("project/{target}"), "private");
        link(target);
        let session = Session::new(&home).work();
        assert_eq!(session.begin("startup"), "");
        session.end().wait_until(State::Failed, "make it a plain file");
        assert_eq!((home.handoff().as_str(), home.writers()), ("private", 0));
    }
    home.write("project/docs/state.md", "");
    link("docs/state.md");
    assert!(hand_off(&home).commit.is_some() && home.project.join("HANDOFF.md").is_symlink());
    assert_eq!(home.git("show --name-only --format="), "docs/state.md");
}

#[test]
fn credentials_reach_neither_the_file_nor_the_commit() {
    let (_sim, home) = start();
    let (shaped, own) =
        (["ghp", "_0123456789abcdefghijklmnopqrstuvwxyz"].concat(), "plain-words-key");
    home.stand_in(answer(&format!(
        "Task: Rotate {shaped}\nWe used {own} and DB_PASSWORD=hunter2."
    )));
    let config =
        AgentConfig { credential: sim::Credential::ApiKey(own.into()), ..Default::default() };
    Session::with(&home, &home.project, home.url(), config).work().end().outcome();
    let shown = home.git("show");
    assert!(shown.contains("We used [masked] and DB_PASSWORD=[masked]"), "{shown}");
    assert!(!shown.contains(&shaped) && !home.handoff().contains(&shaped));
}
