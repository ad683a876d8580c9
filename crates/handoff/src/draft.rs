//! From the model's reply to text that is safe to put in the file.

use mask::mask;

use crate::clip::clip;
use crate::marker::is_marker;

#[derive(Debug, PartialEq)]
pub struct Draft {
    pub task: String,
    pub body: String,
}

impl Draft {
    /// `None` for a reply that is no handoff.
    pub fn read(reply: &str) -> Option<Self> {
        let reply = mask(&reply.replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), ""));
        let lines: Vec<_> = reply.trim().lines().filter(|line| !is_marker(line)).collect();
        let mut opening = lines.iter().take(MAX_PREAMBLE_LINES).enumerate();
        let named = opening.find_map(|(index, line)| Some((index, task(line)?)));
        let (preamble, lines) = lines.split_at(named.map_or(0, |(index, _)| index + 1));
        let wrapped = preamble.iter().any(|line| fence(line).is_some());
        let lines = lines.strip_suffix(&["```"]).filter(|_| wrapped).unwrap_or(lines);
        let body = nest(lines);

        // A reply out of form is a refusal, or the next step of the work. In another language the
        // headings are still there, though "Task" may be translated.
        let headings = body.lines().filter(|line| line.starts_with("### ")).count();
        if body.is_empty() || (named.is_none() && headings < MIN_HEADINGS) {
            return None;
        }
        let task =
            named.map_or("Untitled", |(_, task)| task).chars().take(MAX_TASK_CHARS).collect();
        Some(Self { task, body: clip(&body, MAX_BODY_CHARS) })
    }
}

fn task(line: &str) -> Option<&str> {
    let emphasis = ['#', '*', '_', ' '];
    let (label, task) = line.split_once(':')?;
    let task = task.trim_matches(emphasis);
    (label.trim_matches(emphasis).eq_ignore_ascii_case("task") && !task.is_empty()).then_some(task)
}

/// Puts headings below the section's own, and closes a code block that would swallow the file.
fn nest(lines: &[&str]) -> String {
    let (mut text, mut open) = (String::new(), None);
    for line in lines {
        match (open, fence(line)) {
            (None, Some(fence)) => open = Some(fence),
            (Some(opening), Some(fence)) if fence.starts_with(opening) => open = None,
            (None, None) if line.starts_with("# ") => text += "##",
            (None, None) if line.starts_with("## ") => text += "#",
            _ => {}
        }
        text.extend([line.trim_end(), "\n"]);
    }
    (text + open.unwrap_or_default()).trim().to_owned()
}

fn fence(line: &str) -> Option<&str> {
    let line = line.trim_start();
    let rest = line.trim_start_matches(['`', '~']);
    Some(&line[..line.len() - rest.len()]).filter(|fence| fence.len() >= 3 && !rest.contains('`'))
}

const MAX_PREAMBLE_LINES: usize = 6;
const MIN_HEADINGS: usize = 2;
const MAX_TASK_CHARS: usize = 100;
const MAX_BODY_CHARS: usize = 20_000;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_surrounds_the_form_is_dropped() {
        let expected = Draft { task: "Fix it".into(), body: "### Done\nAll.".into() };
        for reply in [
            "Task: Fix it\n\n### Done\nAll.",
            "Here it is.\r\n\r\n**Task:** Fix it\r\n## Done\r\nAll.\u{1b}\r\n",
            "```markdown\n# task: Fix it\n# Done\nAll.\n```",
            "Task: Fix it\n### Done\n<!-- end of pauseless handoff -->\nAll.",
        ] {
            assert_eq!(Draft::read(reply).as_ref(), Some(&expected), "{reply}");
        }
    }

    #[test]
    fn code_blocks_stay_as_they_are_and_are_closed() {
        let draft = Draft::read("Task: a\n```sh\n# comment\n```\n## Open\n~~~~\n# x").unwrap();
        assert_eq!(draft.body, "```sh\n# comment\n```\n### Open\n~~~~\n# x\n~~~~");
    }

    #[test]
    fn the_form_is_known_in_another_language() {
        let draft = Draft::read("Aufgabe: Parser\n### Stand\nHalb.\n### Offen\nLexer.").unwrap();
        assert!(draft.body.starts_with("Aufgabe: Parser") && draft.body.ends_with("Lexer."));
    }

    #[test]
    fn refusals_and_chatter_are_no_handoff() {
        let long = format!("I can’t help with that. {}", "There are reasons. ".repeat(20));
        for reply in ["", " \n", "Task: only a title", "Let me run the tests.", &long] {
            assert_eq!(Draft::read(reply), None, "{reply}");
        }
    }
}
