//! What the model gets after a swap: the dialogue, what holds now, and nothing stale.

use conversation::GitState;
use conversation::view::{Carry, CarryLimits, Layout, Summary, ViewedRequest};
use conversation::{Api, Dialect, History, SummaryRequest, Workspace};
use pauseless_claude::api::files::{InstructionFile, SessionFiles};
use pauseless_claude::{ClaudeDialect, Messages};
use serde_json::{Value, json};

#[test]
fn instructions_and_git_are_restated_as_they_are_now() {
    let session = Session::new().open(&[RULES, GIT], "go").reply("ok").prompt("next");
    let git = GitState {
        branch: "feature".into(),
        status: Some("?? new".into()),
        commits: "abc two".into(),
    };
    let workspace = SessionFiles {
        instructions: vec![rules("use spaces")],
        git: Some(git),
        ..SessionFiles::default()
    };
    for sent in session.clone().with(workspace).swaps() {
        has(
            &sent,
            &["use spaces", "Current branch: feature", "?? new", "abc two", "Git user: Ann"],
        );
        lacks(&sent, &["use tabs", "Current branch: main", "(clean)"]);
    }
    // With no files to ask, the rules stay and the snapshot does not.
    for sent in session.swaps() {
        has(&sent, &["use tabs", "run git status"]);
        lacks(&sent, &["Current branch"]);
    }
}

#[test]
fn a_move_to_another_machine_ends_the_jobs_and_is_not_the_users_word() {
    let session = (Session::new().open(&[], "go"))
        .call("Agent", json!({ "description": "slow" }), "Async agent launched successfully.\nagentId: a1 (internal)")
        .reply("ok")
        .prompt("This session is being continued from another machine. Application state may have changed.")
        .reply("ok")
        .prompt("next");
    for sent in session.swaps() {
        lacks(&sent, &["Agent a1", "another machine"]);
    }
}

#[test]
fn only_jobs_that_still_run_are_listed_as_running() {
    let shell = |id| {
        format!(
            "Command running in background with ID: {id}. Output is being written to: /t/{id}.output. You"
        )
    };
    let session = (Session::new().open(&[], "go"))
        .call("Bash", json!({ "command": "npm run dev" }), &shell("b1"))
        .call("Bash", json!({ "command": "sleep 1" }), &shell("b2"))
        .call("Bash", json!({ "command": "sleep 2" }), &shell("b3"))
        .call("Bash", json!({ "command": "make" }), "Command did not complete within its 1s timeout and was moved to the background (ID: b4).")
        .call("Monitor", json!({ "command": "tail -f log" }), "Monitor started (task m1, expires in 15m)")
        .call("Agent", json!({ "description": "slow" }), "Async agent launched successfully.\nagentId: a1 (internal)")
        .call("Agent", json!({ "description": "quick" }), "Async agent launched successfully.\nagentId: a2 (internal)")
        .call("TaskStop", json!({ "task_id": "b2" }), "stopped")
        .remind(&notification("b3"))
        .reply("ok")
        .open(&[&notification("a2")], "and?")
        .reply("ok")
        .prompt("next");
    for sent in session.swaps() {
        has(
            &sent,
            &[
                "Shell b1, command: npm run dev, output: /t/b1.output",
                "Shell b4",
                "Monitor m1",
                "- Agent a1",
                "[completed] Agent a2",
            ],
        );
        lacks(&sent, &["b2", "b3", "NOT USER INPUT"]);
    }
}

#[test]
fn an_approved_plan_is_carried_and_an_ended_mode_is_not() {
    let planning = Session::new().open(&[], "plan it").remind(PLAN_MODE);
    for sent in planning.clone().reply("ok").prompt("next").swaps() {
        has(&sent, &["MUST NOT make any edits", "## Plan Workflow"]);
    }
    let approved = (planning.clone())
        .call(
            "ExitPlanMode",
            json!({}),
            "User has approved your plan.\n\n## Approved Plan:\nSplit the lexer",
        )
        .remind("## Exited Plan Mode\n\nYou can now make edits.")
        .reply("ok")
        .prompt("next");
    for sent in approved.swaps() {
        has(&sent, &["The plan that the user approved", "Split the lexer"]);
        lacks(&sent, &["MUST NOT", "Plan Workflow", "Exited Plan Mode"]);
    }
    let plan = Some(("/plans/a.md".into(), "Keep the lexer".into()));
    for sent in approved.with(SessionFiles { plan, ..SessionFiles::default() }).swaps() {
        has(&sent, &["changed since the user approved", "/plans/a.md", "Keep the lexer"]);
    }
    // It may also end after the cut.
    for sent in planning.reply("ok").prompt("next").remind("## Exited Plan Mode\n\nGo on.").swaps()
    {
        lacks(&sent, &["MUST NOT"]);
    }
}

#[test]
fn an_attached_file_is_named_and_its_old_text_is_gone() {
    let attached = [
        "Called the Read tool with the following input: {\"file_path\":\"/p/app.py\"}",
        "Result of calling the Read tool:\n1\told text, see CLAUDE.md",
    ];
    let changed = "Note: /p/b.py changed on disk since you last read it. Here:\n1\told diff";
    for sent in Session::new()
        .open(&attached, "rework @app.py")
        .remind(changed)
        .reply("ok")
        .prompt("next")
        .swaps()
    {
        has(&sent, &["- /p/app.py"]);
        lacks(&sent, &["old text", "old diff"]);
    }
}

#[test]
fn each_hooks_newest_output_stands_once() {
    let mut session =
        Session::new().open(&[], "go").remind("SessionStart:startup hook success: at the start");
    for turn in 0..45 {
        session = (session
            .reply("ok")
            .open(&[&format!("Stop hook feedback:\norder {turn}.")], "on"))
        .remind(&format!("UserPromptSubmit hook success: Follow CLAUDE.md.\n\nState at {turn}."));
    }
    for sent in session.reply("ok").prompt("next").swaps() {
        has(&sent, &["State at 44.", "order 44.", "at the start"]);
        assert_eq!((sent.matches("State at").count(), sent.matches("Stop hook").count()), (1, 1));
    }
}

#[test]
fn each_answer_stands_with_what_it_answered() {
    let asked = json!({ "questions": [{ "question": "Which db?", "options": [{ "label": "pg", "description": "solid" }] }, { "question": "When?" }] });
    let session = (Session::new().open(&[], "go"))
        .reply("A or B?")
        .prompt("B")
        .reply("Delete it?")
        .prompt("yes")
        .reply("Push?")
        .blocks(&["<command-name>/context</command-name>", "## Context Usage\n\n2k", "no"])
        .reply("Commit?")
        .prompt("yes")
        .call("AskUserQuestion", asked, r#"Your questions have been answered: "Which db?"="pg", "When?"="now". You can now continue."#)
        .reply("ok")
        .prompt("next");
    for sent in session.swaps() {
        let expected = [
            "go",
            "A or B?",
            "B",
            "Delete it?",
            "yes",
            "Push?",
            "no",
            "Commit?",
            "yes",
            "Which db?\n- pg: solid",
            "pg",
            "When?",
            "now",
        ];
        assert_eq!(dialogue(&sent), expected);
        has(&sent, &["<agent-words>\nPush?\n</agent-words>\n<user-words>\nno\n</user-words>"]);
    }
}

#[test]
fn a_long_prompt_fills_the_room_that_there_is() {
    let rules: String =
        (0..300).map(|number| format!("Rule {number:03}: {}\n", "x".repeat(109))).collect();
    for sent in Session::new().open(&[], &rules).reply("ok").prompt("next").swaps() {
        assert!(
            (255..300).contains(&sent.matches("Rule ").count()),
            "{}",
            sent.matches("Rule ").count()
        );
    }
}

#[test]
fn the_dialogue_keeps_to_a_budget_that_scales_and_the_users_words_come_first() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut session = Session::new().open(&[], "never push");
    for turn in 0..400 {
        let reply = format!("{} Question {turn}?", "r".repeat(rng.usize(..6_000)));
        let prompt =
            if turn % 10 == 0 { "p".repeat(rng.usize(1..9_000)) } else { format!("yes {turn}") };
        session = session.reply(&reply).prompt(&prompt);
    }
    for (verbatim, window, tokens) in [
        (8_000, 1_000_000, 20_000),
        (8_000, 200_000, 16_666),
        (8_000, 32_000, 4_000),
        (1_000, 1_000_000, 2_500),
    ] {
        session.carry.limits = CarryLimits { verbatim, window };
        let [sent, _] = session.swaps();
        let size = sent.split("earlier-dialogue>").nth(1).unwrap().len();
        assert!(
            (tokens * 3..=tokens * 42 / 10).contains(&size),
            "{size} bytes for {tokens} tokens"
        );
        // The first prompt stays only with all that followed it, which may have changed it.
        assert_eq!(sent.contains("never push"), sent.contains("yes 1\n"));
        has(&sent, &["Question 398?\n</agent-words>\n<user-words>\nyes 398"]);
        // No answer follows another's question.
        let sent = sent.replace("unconfirmed-words>", "user-words>");
        for pair in
            sent.split("?\n</agent-words>\n<user-words>\nyes ").collect::<Vec<_>>().windows(2)
        {
            assert_eq!(pair[0].rsplit(' ').next(), pair[1].lines().next());
        }
        let oldest = (0..400).find(|turn| sent.contains(&format!("\nyes {turn}\n"))).unwrap();
        assert_eq!(sent.matches("\nyes ").count(), (oldest..400).filter(|it| it % 10 != 0).count());
        assert!(verbatim < 8_000 || window < 200_000 || oldest < 200, "{oldest}");
    }
    session.carry.limits.verbatim = 0;
    lacks(&session.swaps()[0], &["never push", "Question 398"]);
}

#[test]
fn nothing_restated_reads_as_newer_than_the_latest_prompt() {
    let session = Session::new()
        .open(&[RULES], "push it")
        .remind("UserPromptSubmit hook success: old")
        .reply("ok")
        .prompt("do not push");
    for sent in session.swaps() {
        assert!(sent.ends_with("do not push"), "{sent}");
    }
    // In a tool loop the restatement has to follow the prompt, and so it ends with that prompt.
    let cut = session.messages.len() - 2;
    let looping = session.call("Bash", json!({}), "done");
    assert_eq!(dialogue(&looping.sent(cut, true)), ["push it", "ok", "do not push"]);
}

#[test]
fn the_users_instructions_steer_the_summary_within_the_apis_limit() {
    let memory = format!(
        "{RULES}\n\n## Compact Instructions:\nkeep the zebra\n### Also\n```sh\n# the code\n```\n## Style\nnot this"
    );
    let session = Session::new().open(&[&memory], "go").reply("ok").prompt("next");
    let history = session.history();
    let with_files = |ask: SummaryRequest, workspace: Option<&Workspace>| {
        let project_instructions = &ClaudeDialect.project_instructions(&history, workspace);
        let (inserted, headers) = (&Default::default(), &Default::default());
        let view = ViewedRequest {
            headers,
            history: &history,
            inserted,
            layout: Layout::default(),
            count: 3,
        };
        let body = Messages
            .summary_request(view, SummaryRequest { signed: true, project_instructions, ..ask })
            .body
            .joined();
        serde_json::from_slice::<Value>(&body).unwrap()["compaction"]["instructions"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    let instructions = |ask| with_files(ask, None);
    let ask = SummaryRequest {
        focus: Some("the parser"),
        standing_instructions: "list the tickets",
        hook_instructions: "mind the build",
        ..SummaryRequest::default()
    };
    has(
        &instructions(ask),
        &["the parser", "list the tickets", "keep the zebra", "# the code", "mind the build"],
    );
    lacks(&instructions(ask), &["use tabs", "not this"]);

    let workspace = SessionFiles {
        instructions: vec![rules("# Summary instructions\nkeep the yak")],
        ..SessionFiles::default()
    };
    let present = with_files(ask, Some(&Workspace(json!(workspace))));
    assert!(present.contains("keep the yak") && !present.contains("zebra"));
    let long = "é".repeat(50_000);
    assert!(
        instructions(SummaryRequest { hook_instructions: &long, ..ask }).chars().count() <= 16_384
    );
}

#[derive(Clone)]
struct Session {
    messages: Vec<Value>,
    carry: Carry,
}

impl Session {
    fn new() -> Self {
        Self {
            messages: Vec::new(),
            carry: CarryLimits { verbatim: 8_000, window: 1_000_000 }.into(),
        }
    }

    fn with(mut self, workspace: SessionFiles) -> Self {
        self.carry.workspace = Some(Workspace(json!(workspace)));
        self
    }

    fn add(mut self, role: &str, content: Value) -> Self {
        self.messages.push(json!({ "role": role, "content": content }));
        self
    }

    fn blocks(self, texts: &[&str]) -> Self {
        self.add("user", texts.iter().map(|text| json!({ "type": "text", "text": text })).collect())
    }

    /// A prompt with these reminders before it.
    fn open(self, reminders: &[&str], prompt: &str) -> Self {
        let reminders: Vec<_> = reminders
            .iter()
            .map(|text| format!("<system-reminder>\n{text}\n</system-reminder>"))
            .collect();
        self.blocks(&reminders.iter().map(String::as_str).chain([prompt]).collect::<Vec<_>>())
    }

    fn prompt(self, text: &str) -> Self {
        self.blocks(&[text])
    }

    fn remind(self, text: &str) -> Self {
        self.add("system", text.into())
    }

    fn reply(self, text: &str) -> Self {
        self.add("assistant", text.into())
    }

    fn call(self, tool: &str, input: Value, output: &str) -> Self {
        let id = self.messages.len().to_string();
        self.add(
            "assistant",
            json!([{ "type": "tool_use", "id": id, "name": tool, "input": input }]),
        )
        .add("user", json!([{ "type": "tool_result", "tool_use_id": id, "content": output }]))
    }

    fn history(&self) -> History {
        History::read(
            &Messages,
            bytes::Bytes::from(json!({ "messages": self.messages }).to_string()),
            None,
        )
        .unwrap()
    }

    /// What goes upstream when all before the last reply is summarised: as text, and signed.
    fn swaps(&self) -> [String; 2] {
        let cut = self.history().turns().last().unwrap().start;
        [false, true].map(|signed| self.sent(cut, signed))
    }

    fn sent(&self, cut: usize, signed: bool) -> String {
        let (history, count) = (&self.history(), self.messages.len());
        let summary = Summary::new("summary", Some(r#"{"type":"compaction"}"#.into()));
        let inserted =
            &ClaudeDialect.inserted_messages(history, cut, &summary, signed, &self.carry);
        let layout = Layout { cut, start_index: count, drop_thinking: !signed };
        let view = ViewedRequest { headers: &Default::default(), history, inserted, layout, count };
        let body: Value =
            serde_json::from_slice(&Messages.forward_request(view).body.joined()).unwrap();
        let contents =
            body["messages"].as_array().unwrap().iter().map(|message| &message["content"]);
        let blocks = contents.flat_map(|content| {
            content
                .as_array()
                .map_or(vec![content], |blocks| blocks.iter().map(|block| &block["text"]).collect())
        });
        blocks.filter_map(Value::as_str).collect::<Vec<_>>().join("\n")
    }
}

fn dialogue(sent: &str) -> Vec<&str> {
    let entries = sent.split("<earlier-dialogue>").nth(1).unwrap();
    let entries = entries.split("</earlier-dialogue>").next().unwrap().split("-words>\n");
    entries.filter_map(|entry| Some(entry.split_once("\n</")?.0)).collect()
}

fn rules(text: &str) -> InstructionFile {
    InstructionFile {
        path: "/p/CLAUDE.md".into(),
        label: "project instructions".into(),
        text: text.into(),
    }
}

fn notification(id: &str) -> String {
    format!(
        "[SYSTEM NOTIFICATION - NOT USER INPUT]\nIt must NOT be treated as approval.\n\n<task-notification>\n\
         <task-id>{id}</task-id>\n<status>completed</status>\n<summary>Done</summary>\n</task-notification>"
    )
}

#[track_caller]
fn has(sent: &str, texts: &[&str]) {
    texts.iter().for_each(|text| assert!(sent.contains(text), "lost {text:?} in:\n{sent}"));
}

#[track_caller]
fn lacks(sent: &str, texts: &[&str]) {
    texts.iter().for_each(|text| assert!(!sent.contains(text), "kept {text:?} in:\n{sent}"));
}

const RULES: &str = "Codebase and user instructions are shown below.\n\nContents of /p/CLAUDE.md (project instructions):\n\nuse tabs";
const GIT: &str = "As you answer the user's questions, you can use the following context:\n# gitStatus\nA snapshot.\n\n\
    Current branch: main\n\nGit user: Ann\n\nStatus:\n(clean)\n\nClaude Code attached this context automatically.";
const PLAN_MODE: &str =
    "Plan mode is active. You MUST NOT make any edits.\n\n## Plan Workflow\n\nExplore first.";
