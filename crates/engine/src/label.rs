//! How a session is named to the user, and finding the one that the user has named.

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A session's label, which displays as `fix the parser (api on main, claude, 52015289)`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct Label {
    pub session: String,
    /// Enough of the id to name the session by.
    pub short_id: String,
    /// The id of the session's client. Empty if that is not known.
    pub client: String,
    /// The name that the session has in its client, masked.
    pub name: Option<String>,
    /// The start of the session's first prompt, masked.
    pub title: Option<String>,
    /// The session's repository. For a worktree, this is the repository that it belongs to.
    pub repository: Option<PathBuf>,
    /// The last part of the repository's path, or more of that path after [`tell_apart`].
    pub repository_name: Option<String>,
    pub branch: Option<String>,
}

/// Why a name stands for no one session.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Unmatched {
    #[error("no session has a name, a title or an id that starts with `{0}`")]
    None(String),
    #[error("`{0}` could mean several sessions; name one by its id:{list}", list = list(.1))]
    Several(String, Vec<Label>),
}

impl Label {
    pub fn new(session: &str, repository: Option<PathBuf>) -> Self {
        Self {
            session: session.to_owned(),
            short_id: session.chars().take(MIN_ID_CHARS).collect(),
            repository_name: repository.as_deref().map(|path| ending(path, 1)),
            repository,
            ..Self::default()
        }
    }

    /// The session's name, or else its title.
    pub fn heading(&self) -> Option<&str> {
        [&self.name, &self.title].into_iter().flatten().map(|it| &**it).find(|it| !it.is_empty())
    }

    /// The heading, cut to fit a column.
    pub fn short_heading(&self) -> Option<String> {
        let heading = self.heading()?;
        Some(match heading.char_indices().nth(MAX_HEADING_CHARS) {
            Some((end, _)) => format!("{}{ELLIPSIS}", heading[..end].trim_end()),
            None => heading.to_owned(),
        })
    }

    /// The short id and the heading, such as `52015289 "fix the parser"`.
    pub fn id_and_heading(&self) -> String {
        let heading = self.short_heading().map(|heading| format!(" \"{heading}\""));
        format!("{}{}", self.short_id, heading.unwrap_or_default())
    }

    /// The repository and the branch, such as `api on main`.
    pub fn place(&self) -> Option<String> {
        let repository = self.repository_name.as_ref()?;
        Some(self.branch.as_ref().map_or(repository.clone(), |it| format!("{repository} on {it}")))
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (id, client) = (Some(self.short_id.clone()), Some(self.client.clone()));
        let (head, id) = match self.short_heading() {
            Some(heading) => (format!("\"{heading}\""), id),
            None => (self.short_id.clone(), None),
        };
        let rest: Vec<_> =
            [self.place(), client, id].into_iter().flatten().filter(|it| !it.is_empty()).collect();
        let text = if rest.is_empty() { head } else { format!("{head} ({})", rest.join(", ")) };
        // Ids and paths come from outside, and must not drive a terminal.
        f.pad(&text.replace(char::is_control, "\u{fffd}"))
    }
}

/// The ids of the sessions whose labels name this repository.
pub fn sessions_in<'a>(
    repository: &Path,
    labels: impl IntoIterator<Item = &'a Label>,
) -> Vec<&'a str> {
    let labels = labels.into_iter().filter(|it| it.repository.as_deref() == Some(repository));
    labels.map(|label| &*label.session).collect()
}

/// Lengthens the short ids and repository names that would be alike among these labels. Some
/// clients' ids start with the time, so the sessions of one minute share their first characters.
pub fn tell_apart<'a>(labels: impl IntoIterator<Item = &'a mut Label>) {
    let mut labels: Vec<_> = labels.into_iter().collect();
    let ids: BTreeSet<_> = labels.iter().map(|label| label.session.clone()).collect();
    let repositories: BTreeSet<_> = labels.iter().filter_map(|it| it.repository.clone()).collect();
    let names: HashMap<_, _> =
        repositories.iter().map(|path| (path, repository_name(path, &repositories))).collect();
    for label in &mut labels {
        let id = &label.session;
        let before = ids.range::<String, _>(..id).next_back();
        let after = ids.range::<String, _>(id..).nth(1);
        let shared =
            |other: &String| other.chars().zip(id.chars()).take_while(|(a, b)| a == b).count();
        let length = before.into_iter().chain(after).map(shared).max().unwrap_or(0) + 1;
        label.short_id = id.chars().take(length.max(MIN_ID_CHARS)).collect();
        label.repository_name = label.repository.as_ref().map(|path| names[path].clone());
    }
}

impl Label {
    /// Whether `query` is the session's whole name or title, or the start of its id.
    pub fn is_named_by(&self, query: &str) -> bool {
        let query = query.trim().to_lowercase();
        let is_it = |text: &String| text.to_lowercase() == query;
        self.session.to_lowercase().starts_with(&query)
            || self.name.iter().chain(&self.title).any(is_it)
    }
}

/// The shortest ending of `path` that none of the `others` has, such as `work/api`.
pub fn repository_name(path: &Path, others: &BTreeSet<PathBuf>) -> String {
    let shared = |other: &PathBuf| {
        other.iter().rev().zip(path.iter().rev()).take_while(|(a, b)| a == b).count()
    };
    let most_shared = others.iter().filter(|other| *other != path).map(shared).max();
    ending(path, most_shared.unwrap_or(0) + 1)
}

/// The one item that `query` names: by its whole id, name or title, or else by the start of one.
/// Letter case does not count.
pub fn find<'a, T>(
    query: &str,
    items: &'a [T],
    label: impl Fn(&T) -> &Label,
) -> Result<&'a T, Unmatched> {
    match matching(query, items, &label)[..] {
        [] => Err(Unmatched::None(query.to_owned())),
        [only] => Ok(only),
        ref several => {
            let labels = several.iter().map(|item| label(item).clone());
            Err(Unmatched::Several(query.to_owned(), labels.collect()))
        }
    }
}

/// The items among which [`find`] would have to choose.
pub fn matching<'a, T>(query: &str, items: &'a [T], label: impl Fn(&T) -> &Label) -> Vec<&'a T> {
    // A heading may be pasted as it was shown.
    let query = query.trim().trim_end_matches(ELLIPSIS).to_lowercase();
    let query = query.split_whitespace().collect::<Vec<_>>().join(" ");
    let rank = |item: &T| {
        let Label { session, name, title, .. } = label(item);
        let texts = [Some(session), name.as_ref(), title.as_ref()];
        let texts = texts.map(|text| text.map(|it| it.to_lowercase()).unwrap_or_default());
        let whole = texts.iter().position(|text| *text == query);
        whole.or_else(|| texts.iter().any(|text| text.starts_with(&query)).then_some(texts.len()))
    };
    let best = items.iter().filter_map(rank).min().filter(|_| !query.is_empty());
    items.iter().filter(|item| best.is_some() && rank(item) == best).collect()
}

/// A line for each of the first few labels, to follow a colon.
pub fn list<'a>(labels: impl IntoIterator<Item = &'a Label>) -> String {
    let mut labels = labels.into_iter();
    let lines: String = labels.by_ref().take(MAX_LISTED).map(|it| format!("\n  {it}")).collect();
    match labels.count() {
        0 => lines,
        more => format!("{lines}\n  and {more} more"),
    }
}

fn ending(path: &Path, parts: usize) -> String {
    let skipped = path.iter().count().saturating_sub(parts);
    path.iter().skip(skipped).collect::<PathBuf>().to_string_lossy().into_owned()
}

const MIN_ID_CHARS: usize = 8;
const MAX_HEADING_CHARS: usize = 40;
const MAX_LISTED: usize = 15;
const ELLIPSIS: char = '…';

#[cfg(test)]
mod tests {
    use super::*;

    fn label(session: &str, name: Option<&str>, title: &str, repository: &str) -> Label {
        let (name, title) = (name.map(str::to_owned), Some(title.to_owned()));
        Label { name, title, ..Label::new(session, Some(repository.into())) }
    }

    fn labels() -> [Label; 4] {
        [
            label("019b7c2e-aa01", Some("Parser"), "Fix the parser", "/home/me/work/api"),
            label("019b7c2e-ab02", None, "Parser tests are slow", "/home/me/play/api"),
            label("dead5eed-0003", None, "Fix the build", "/home/me/work/api"),
            label("52015289-0004", Some("dead"), &"long ".repeat(16), "/home/me/web"),
        ]
    }

    #[test]
    fn a_whole_name_comes_before_the_start_of_another() {
        let labels = labels();
        let shown = labels[3].short_heading().unwrap();
        let found = |query| find(query, &labels, |it| it).map(|it| &it.session[9..]);
        for (query, session) in [
            ("parser", "aa01"),
            ("Parser  t", "ab02"),
            ("fix the p", "aa01"),
            ("dead", "0004"),
            ("DEAD5", "0003"),
            (&shown, "0004"),
        ] {
            assert_eq!(found(query), Ok(session), "{query}");
        }
        for query in ["", " ", "build"] {
            assert_eq!(found(query), Err(Unmatched::None(query.into())));
        }
        assert_eq!(
            found("fix").unwrap_err().to_string(),
            "`fix` could mean several sessions; name one by its id:\n  \"Parser\" (api, 019b7c2e)\n  \
             \"Fix the build\" (api, dead5eed)"
        );
    }

    #[test]
    fn ids_and_repositories_that_look_alike_are_lengthened() {
        let mut labels = labels();
        tell_apart(&mut labels);
        let shown = labels.map(|it| format!("{} {}", it.short_id, it.place().unwrap()));
        assert_eq!(
            shown,
            ["019b7c2e-aa work/api", "019b7c2e-ab play/api", "dead5eed work/api", "52015289 web"]
        );
    }
}
