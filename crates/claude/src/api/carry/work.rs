//! The state of the work that tool calls show: the plan, background jobs, tasks and files.

use std::collections::{HashMap, HashSet};

use conversation::carry::{files, plan};
use serde_json::Value;
use wire::json::Object;

use super::markup::{line, section};
use super::{Budget, MAX_LISTED_ITEMS};
use crate::api::files::SessionFiles;
use crate::api::phrases::{self, tagged};

#[derive(Default)]
pub(super) struct Work {
    /// The index of the message that approved the plan, and the plan's text.
    approved_plan: Option<(usize, String)>,
    /// The history has been in plan mode.
    pub has_planned: bool,
    /// Plan mode has begun, and the user has approved no plan since.
    pub is_drafting: bool,
    jobs: HashMap<String, Job>,
    /// Where the jobs write their output, once one has said so.
    output_folder: Option<String>,
    tasks: Vec<Task>,
    /// The files that were read or changed, oldest first. The flag is true for a changed one.
    files: Vec<(String, bool)>,
}

struct Job {
    /// The index of the message that started the job.
    index: usize,
    is_agent: bool,
    description: String,
    /// The name of the job's output file, if the description lacks it, as a monitor's does.
    output_name: Option<String>,
    /// How the job ended, once it has.
    outcome: Option<String>,
}

struct Task {
    id: String,
    subject: String,
    status: String,
}

impl Work {
    /// Whether [`call`](Self::call) reads the output of this tool. A shell that has gone to the
    /// background says so in its output, which the [outline](super::Outline) notes.
    pub fn reads_output(tool: &str) -> bool {
        matches!(
            tool,
            "Agent"
                | "Task"
                | "Monitor"
                | "CronCreate"
                | "TaskOutput"
                | "TaskCreate"
                | "ExitPlanMode"
        )
    }

    /// Notes a call that succeeded, whose result is in message `index`.
    pub fn call(&mut self, index: usize, tool: &str, input: &[u8], output: &str) {
        // Most calls change nothing, and their input is never parsed.
        let input = || str::from_utf8(input).ok().and_then(Object::parse).unwrap_or_default();
        let first_of = |names: &[&str]| {
            let input = input();
            names.iter().find_map(|name| input.text(name)).map(String::from)
        };
        match tool {
            _ if tool == "Read" || phrases::EDITORS.contains(&tool) => {
                let path = first_of(&phrases::PATH_FIELDS);
                self.files.extend(path.map(|path| (path, tool != "Read")));
            }
            "TodoWrite" => self.tasks = todos(&input()),
            "TaskCreate" => self.tasks.extend(word_after(output, "#").map(|id| Task {
                id: id.into(),
                subject: first_of(&["subject"]).unwrap_or_default(),
                status: "pending".into(),
            })),
            "TaskUpdate" => self.update_task(&input()),
            "ExitPlanMode" => {
                let approved = output.split_once(phrases::APPROVED_PLAN);
                let text = approved.and_then(|(_, rest)| Some(rest.split_once('\n')?.1.to_owned()));
                self.approved_plan = text.or_else(|| first_of(&["plan"])).map(|text| (index, text));
                (self.has_planned, self.is_drafting) = (true, false);
            }
            "TaskStop" | "KillShell" | "CronDelete" => {
                self.end_job(
                    &first_of(&["task_id", "shell_id", "id"]).unwrap_or_default(),
                    "stopped",
                );
            }
            "TaskOutput" => {
                let status = tagged(output, "status").into_iter().next();
                if let Some(status) =
                    status.filter(|status| !matches!(*status, "running" | "pending"))
                {
                    self.end_job(&first_of(&["task_id"]).unwrap_or_default(), status);
                }
            }
            "SendMessage" if output.contains(phrases::BACKGROUND) => {
                if let Some(job) = first_of(&["to"]).and_then(|id| self.jobs.get_mut(&id)) {
                    job.outcome = None;
                }
            }
            _ => {
                let Some((kind, id)) = started_job(tool, output) else { return };
                let mut description = format!("{kind} {id}");
                let given = ["description", "command", "cron", "prompt"];
                let given =
                    given.into_iter().filter(|name| kind != "Agent" || *name == "description");
                let given = given.filter_map(|name| Some((name, first_of(&[name])?)));
                let file = phrases::JOB_OUTPUT.iter().find_map(|label| output.split_once(label));
                let file = file.and_then(|(_, rest)| rest.split_inclusive(".output").next());
                for (name, value) in given.chain(file.map(|file| ("output", file.to_owned()))) {
                    description += &format!(", {name}: {}", line(&value, MAX_LINE_BYTES));
                }
                if let Some((folder, _)) = file.and_then(|file| file.rsplit_once('/')) {
                    self.output_folder = Some(line(folder, MAX_LINE_BYTES));
                }
                let output_name = (kind == "Monitor").then(|| format!("{id}.output"));
                let job = Job {
                    index,
                    is_agent: kind == "Agent",
                    description,
                    output_name,
                    outcome: None,
                };
                self.jobs.insert(id.into(), job);
            }
        }
    }

    /// Notes the jobs that a notification says have ended.
    pub fn notification(&mut self, text: &str) {
        for notice in text.split("<task-notification>").skip(1) {
            // What follows is the job's own text.
            let head = notice.split("<summary>").next().unwrap_or_default();
            if let Some(status) = tagged(head, "status").first() {
                tagged(head, "task-id").into_iter().for_each(|id| self.end_job(id, status));
            }
        }
    }

    /// Notes a job as the client restates it after its own compaction.
    pub fn restated_job(&mut self, index: usize, text: &str) {
        let is_agent = text.starts_with("Background agent") || text.starts_with("Task ");
        let id = ["Background shell ", "Background monitor ", "Task "]
            .into_iter()
            .find(|opening| text.starts_with(opening))
            .map_or_else(|| word_after(text, "\" ("), |opening| word_after(text, opening));
        let outcome = word_after(text, "(status: ").filter(|status| *status != "running");
        let description = line(&text.replace(" is still running", ""), MAX_LINE_BYTES * 2);
        let job = Job {
            index,
            is_agent,
            description,
            output_name: None,
            outcome: outcome.map(String::from),
        };
        self.jobs.extend(id.map(|id| (id.to_owned(), job)));
    }

    /// Notes the name of a file that was attached to a prompt.
    pub fn attachment(&mut self, text: &str) {
        let path = match text.strip_prefix(phrases::ATTACHED_FILE) {
            Some(input) => Object::parse(input).and_then(|input| input.text("file_path")),
            None => text.split('"').nth(1).map(Into::into),
        };
        self.files.extend(path.map(|path| (path.into_owned(), false)));
    }

    /// Forgets all jobs, for a session that has moved away from the computer on which they ran.
    pub fn forget_jobs(&mut self) {
        self.jobs.clear();
    }

    fn end_job(&mut self, id: &str, outcome: &str) {
        if let Some(job) = self.jobs.get_mut(id) {
            job.outcome = Some(line(outcome, 20));
        }
    }

    fn update_task(&mut self, input: &Object) {
        let id = input.text("taskId").unwrap_or_default();
        let Some(task) = self.tasks.iter_mut().rfind(|task| task.id == id) else { return };
        for (field, name) in [(&mut task.subject, "subject"), (&mut task.status, "status")] {
            if let Some(value) = input.text(name) {
                *field = value.into();
            }
        }
    }

    /// The plan as it stands now, unless the messages from `cut` on show it.
    pub fn plan(&self, cut: usize, budget: Budget, workspace: Option<&SessionFiles>) -> String {
        let on_disk = workspace.and_then(|now| now.plan.as_ref());
        let (title, text) = match (&self.approved_plan, on_disk) {
            (approved, Some((_, text)))
                if self.is_drafting
                    && approved.as_ref().is_none_or(|(_, old)| old.trim() != text.trim()) =>
            {
                (plan::DRAFT, text)
            }
            (Some((_, approved)), Some((_, text))) if approved.trim() != text.trim() => {
                (CHANGED_PLAN, text)
            }
            (Some((index, approved)), _) if *index < cut => (plan::APPROVED, approved),
            (None, Some((_, text))) if self.has_planned => (plan::UNCERTAIN, text),
            _ => return String::new(),
        };
        plan::write(title, on_disk.map(|(path, _)| &**path), text, budget)
    }

    pub fn jobs(&self) -> String {
        let mut jobs: Vec<_> = self.jobs.values().collect();
        jobs.sort_by(|a, b| (b.index, &b.description).cmp(&(a.index, &a.description)));
        let running = jobs.iter().filter(|job| job.outcome.is_none()).take(MAX_LISTED_ITEMS);
        let running: String = running
            .map(|job| match self.output_folder.as_ref().zip(job.output_name.as_ref()) {
                Some((folder, name)) => format!("- {}, output: {folder}/{name}\n", job.description),
                None => format!("- {}\n", job.description),
            })
            .collect();
        let finished: String = (jobs.iter().filter(|job| job.is_agent))
            .filter_map(|job| Some(format!("- [{}] {}\n", job.outcome.as_ref()?, job.description)))
            .take(MAX_FINISHED_ITEMS)
            .collect();
        section(
            "Background jobs that are still running, as far as is known. Do not start them again",
            &running,
        ) + &section("Subagents that have ended", &finished)
    }

    pub fn tasks_and_files(&self, budget: Budget) -> String {
        let open =
            self.tasks.iter().filter(|task| !matches!(&*task.status, "completed" | "deleted"));
        let done = self.tasks.iter().rev().filter(|task| task.status == "completed");
        let tasks: String = (open.take(MAX_LISTED_ITEMS).chain(done.take(MAX_FINISHED_ITEMS)))
            .map(|Task { id, status, subject }| {
                format!("- {}\n", line(&format!("#{id} [{status}] {subject}"), MAX_LINE_BYTES))
            })
            .collect();
        let mut seen = HashSet::new();
        let mut files = |changed: bool| {
            let paths = self.files.iter().filter(|file| file.1 == changed);
            files::list(paths.map(|(path, _)| &**path), &mut seen, budget)
        };
        section("The task list", &tasks)
            + &section("Files changed", &files(true))
            + &section(
                "Files read or attached. Read one again before you rely on its details",
                &files(false),
            )
    }
}

/// The kind and the id of the job that a call has started.
fn started_job<'a>(tool: &str, output: &'a str) -> Option<(&'static str, &'a str)> {
    if matches!(tool, "Bash" | "PowerShell")
        && !output.lines().next()?.contains(phrases::BACKGROUND)
    {
        return None;
    }
    let mut starts = phrases::JOB_STARTS.iter();
    let start =
        starts.find(|start| start.tools.contains(&tool) && output.starts_with(start.opening))?;
    Some((start.kind, word_after(output, start.before_id)?))
}

fn word_after<'a>(text: &'a str, label: &str) -> Option<&'a str> {
    let (_, rest) = text.split_once(label)?;
    let word = rest.split(|c: char| !c.is_ascii_alphanumeric() && !"-_".contains(c)).next()?;
    (1..=64).contains(&word.len()).then_some(word)
}

fn todos(input: &Object) -> Vec<Task> {
    let todos = input.get("todos").and_then(|json| serde_json::from_str::<Vec<Value>>(json).ok());
    let text = |todo: &Value, name| todo[name].as_str().unwrap_or_default().to_owned();
    (todos.iter().flatten().zip(1..))
        .map(|(todo, id)| Task {
            id: id.to_string(),
            subject: text(todo, "content"),
            status: text(todo, "status"),
        })
        .collect()
}

const CHANGED_PLAN: &str = "The plan, whose file has changed since the user approved it. Go on with \
    it only if it is still the task, and unfinished";
const MAX_LINE_BYTES: usize = 300;
const MAX_FINISHED_ITEMS: usize = 10;
