//! Restating a plan, under a title that says whether the user has approved it.

use super::Budget;
use super::markup::{PLAN, clip, element, line, section};

pub const APPROVED: &str =
    "The plan that the user approved. Go on with it only if it is still the task, and unfinished";
pub const DRAFT: &str =
    "A draft plan, which the user has not approved. Do not carry it out before they do";
/// The title for a plan whose approval the history does not show either way.
pub const UNCERTAIN: &str = "The plan from plan mode. It is only a draft, unless the dialogue or the \
    summary says that the user approved it";

pub fn write(title: &str, path: Option<&str>, text: &str, budget: Budget) -> String {
    let path = path.map(|path| format!("It is in {}\n", line(path, MAX_PATH_BYTES)));
    let text = element(PLAN, &clip(text.trim(), budget.instructions / 2));
    section(title, &(path.unwrap_or_default() + &text))
}

const MAX_PATH_BYTES: usize = 300;
