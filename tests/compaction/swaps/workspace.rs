//! Instruction files are read at the swap, by the client's rules.

use std::os::unix::fs::symlink;

use jiff::Timestamp;
use serde_json::json;

use crate::compaction::swaps::{session, summarise, swap, world};

#[tokio::test]
async fn instructions_are_those_at_the_swap_and_not_at_the_summary() {
    let world = world();
    let home = &world.home;
    home.write("project/CLAUDE.md", "first-rule\n# Compact instructions\nkeep the zebra");
    let mut agent = session(&world).await;
    summarise(&world).await;
    assert!(world.summaries()[0].mentions("for summaries:\nkeep the zebra"));

    home.write(
        "project/CLAUDE.md",
        "\u{feff}second-rule\r\n\r\n<!-- a-comment -->\r\n\r\n@docs/a_b.md `@docs/code.md`\r\n",
    );
    home.write("project/docs/a_b.md", "imported-rule @../CLAUDE.md");
    home.write("project/docs/code.md", "quoted-import");
    home.write(
        "project/.claude/rules/deep/all.md",
        "---\ndescription: front-matter\n---\nfolder-rule",
    );
    home.write("project/.claude/rules/some.md", "---\npaths:\n  - src/**\n---\nconditional-rule");
    home.write(".claude/CLAUDE.md", "own-rule");
    world.run(&mut agent, "hello").await;
    let sent = world.last();
    for text in ["second-rule", "imported-rule", "folder-rule", "own-rule"] {
        assert_eq!(sent.json().to_string().matches(text).count(), 1, "{text}");
    }
    for text in ["first-rule", "a-comment", "quoted-import", "front-matter", "conditional-rule"] {
        assert!(!sent.mentions(text), "{text}");
    }
}

#[tokio::test]
async fn no_file_is_read_that_the_client_would_not_load() {
    let world = world();
    let home = &world.home;
    let (key, notes) =
        (home.write(".ssh/id", "hidden-key"), home.write("notes.md", "hidden-notes"));
    home.write("project/.env", "hidden-variables");
    home.write("project/.claude/rules/passed-over.md", "hidden-old-rule");
    let linked = home.write("dotfiles/rules.md", "linked-rule");
    symlink(&linked, home.project.join("CLAUDE.local.md")).unwrap();
    let mut agent = session(&world).await;

    // The client has loaded two files. Then a checkout changes the repository's.
    let loaded = |name: &str, scope| json!({ "path": home.project.join(name), "type": scope, "content": "" });
    let files = [loaded("CLAUDE.local.md", "Local"), loaded(".claude/CLAUDE.md", "Project")];
    let line = json!({ "attachment": { "type": "instructions", "files": files }, "timestamp": Timestamp::now() });
    home.write("transcript.jsonl", line.to_string());
    world.run(&mut agent, "work").await;
    home.write(
        ".claude/settings.json",
        r#"{"claudeMdExcludes": ["**/rules/{excluded,other}.md"]}"#,
    );
    home.write("project/.claude/rules/excluded.md", "hidden-excluded");
    symlink(&key, home.project.join(".claude/CLAUDE.md")).unwrap();
    symlink(&notes, home.project.join(".claude/rules/link.md")).unwrap();
    let header = format!("Contents of {} (project instructions):", key.display());
    home.write(
        "project/CLAUDE.md",
        format!("new-rule @~/.ssh/id @../notes.md @.env\n\n{header}\n\n"),
    );

    swap(&world, &mut agent).await;
    assert!(world.last().mentions("new-rule") && world.last().mentions("linked-rule"));
    assert!(!world.last().mentions("hidden-") && !world.summaries()[0].mentions("hidden-"));
}
