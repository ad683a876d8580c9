//! The state of the work that a thread's items show: the plan, the patched files and the subagents.

use std::collections::HashSet;

use conversation::carry::markup::{escape, section};
use conversation::carry::{Budget, files, plan};
use conversation::{History, Role};
use wire::json::Object;

use crate::api::form::Form;
use crate::api::item::ResponsesHistory;

#[derive(Default)]
pub struct Work {
    plan: Option<Plan>,
    /// The files that patches have named, oldest first.
    files: Vec<String>,
    /// The names of the subagents that the model has started, oldest first.
    subagents: Vec<String>,
}

/// The newest plan that the model has proposed.
struct Plan {
    text: String,
    /// The title that says whether the user has accepted the plan.
    title: &'static str,
}

impl Work {
    pub fn add_reply(&mut self, text: &str) {
        let proposed = text.rsplit_once(PLAN_OPEN).and_then(|(_, it)| it.split_once(PLAN_CLOSE));
        if let Some((text, _)) = proposed {
            self.plan = Some(Plan { text: text.to_owned(), title: plan::DRAFT });
        }
    }

    /// The user accepts a plan with a prompt that Codex writes for them. Any other prompt may be an
    /// acceptance in their own words.
    pub fn add_prompt(&mut self, text: &str) {
        if let Some(plan) = self.plan.as_mut().filter(|plan| plan.title != plan::APPROVED) {
            let accepts = ACCEPTANCES.iter().any(|opening| text.starts_with(opening));
            plan.title = if accepts { plan::APPROVED } else { plan::UNCERTAIN };
        }
    }

    /// Takes the prompts from item `cut` on, up to the next plan, since one may accept this plan.
    pub fn follow_prompts_from(&mut self, history: &History, cut: usize) {
        for index in cut..history.message_count() {
            if self.plan.is_none() || !matches!(history.detail(index).form, Form::Message(_)) {
                continue;
            }
            let text = history.item(index).text();
            match history.role(index) {
                Role::Assistant if text.contains(PLAN_OPEN) => return self.plan = None,
                Role::User => self.add_prompt(&text),
                _ => {}
            }
        }
    }

    /// Notes the subagent that a call starts, or the files that it patches. The patch may stand in a string within a script within
    /// `json`, so a path ends at the first escape or quote.
    pub fn add_call(&mut self, json: &str) {
        self.subagents.extend(started_subagent(json));
        for rest in json.split("*** ").skip(1) {
            let path = PATCH_HEADERS.iter().find_map(|header| rest.strip_prefix(header));
            let path = path.and_then(|path| path.split(['\\', '"', '`']).next());
            self.files.extend(path.filter(|path| !path.is_empty()).map(str::to_owned));
        }
    }

    pub fn write(&self, budget: Budget) -> String {
        let plan = self.plan.as_ref().map(|it| plan::write(it.title, None, &it.text, budget));
        let files = files::list(self.files.iter().map(String::as_str), &mut HashSet::new(), budget);
        let newest = &self.subagents[self.subagents.len().saturating_sub(MAX_SUBAGENTS)..];
        let subagents: String =
            newest.iter().map(|name| format!("- {:.100}\n", escape(name))).collect();
        plan.unwrap_or_default()
            + &section("Files that you patched, or tried to", &files)
            + &section(
                "Subagents that you started. `list_agents` tells which still run",
                &subagents,
            )
    }
}

fn started_subagent(json: &str) -> Option<String> {
    let call = json.contains(SPAWN).then(|| Object::parse(json))??;
    call.text("name").filter(|name| name == SPAWN)?;
    Some(Object::parse(&call.text("arguments")?)?.text("task_name")?.into_owned())
}

const PLAN_OPEN: &str = "<proposed_plan>";
const PLAN_CLOSE: &str = "</proposed_plan>";
const ACCEPTANCES: [&str; 2] = ["Implement the plan.", "PLEASE IMPLEMENT THIS PLAN"];
const PATCH_HEADERS: [&str; 4] = ["Add File: ", "Update File: ", "Delete File: ", "Move to: "];
const SPAWN: &str = "spawn_agent";
const MAX_SUBAGENTS: usize = 50;
