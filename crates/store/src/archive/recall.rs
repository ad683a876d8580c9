//! Searching and reading as text, for the model and for the terminal.
//!
//! Stored text is indented and labels are not, so no text can pass for a label.

use std::fmt::{self, Write};

use super::text::INDENT;
use super::{Archive, Error, Excerpt, Hit, Page, Result, Scope};

/// A read if it has an `id`, and otherwise a search.
#[derive(Debug, Default)]
pub struct Request {
    /// With an `id` and no `offset`, the page opens where the first of these matches best.
    pub queries: Vec<String>,
    /// From 1.
    pub page: Option<usize>,
    pub id: Option<i64>,
    /// In characters.
    pub offset: Option<usize>,
}

impl Archive {
    /// The answer, in at most about [`MAX_RESULT_CHARS`]. With no scope, hits name their session.
    pub fn recall(&self, request: &Request, scope: Option<&Scope>) -> Result<String> {
        let Request { queries, page, id, offset } = request;
        if let Some(id) = *id {
            let offset = match (offset, queries.first()) {
                (Some(offset), _) => *offset,
                (None, Some(query)) => self.locate(id, query)?,
                (None, None) => 0,
            };
            let page = self.read(id, scope, offset)?.ok_or(Error::NoMessage(id))?;
            return Ok(page.to_string());
        }
        if queries.is_empty() {
            return Err(Error::EmptyQuery);
        }
        if queries.len() > MAX_QUERIES {
            return Err(Error::ManyQueries(queries.len()));
        }
        let page = page.unwrap_or(1).max(1);
        let (mut out, mut more, mut cut) = (String::new(), false, false);
        for (done, query) in queries.iter().enumerate() {
            if queries.len() > 1 {
                let words = query.split_whitespace().collect::<Vec<_>>().join(" ");
                _ = writeln!(out, "Query {}: {words:.MAX_ECHO_CHARS$}", done + 1);
            }
            // Each has the same room on every page, so that pages follow on from each other.
            let room = (MAX_RESULT_CHARS - FOOTER_CHARS) / queries.len() - HEADING_CHARS;
            let found = self.search(query, scope, room, page - 1)?;
            match found.hits.first() {
                None if page > 1 => out += "No more hits.\n\n",
                None => {
                    out += "No archived message has any of those words. Try other words, or parts of words.\n\n"
                }
                Some(best) if page == 1 && !best.lacks.is_empty() => {
                    out += "No passage has all of those words. The closest:\n\n";
                }
                Some(_) => {}
            }
            for hit in &found.hits {
                _ = match scope {
                    Some(_) => writeln!(out, "{hit}"),
                    None => writeln!(out, "{hit:#}"),
                };
                cut |= hit.passage.iter().any(|excerpt| excerpt.cut_before || excerpt.cut_after);
            }
            more |= found.more;
        }
        let mut hints = Vec::new();
        if cut {
            hints.push("to read around an excerpt, give its id and offset".to_owned());
        }
        if more {
            hints.push(format!("more hits are on page {}", page + 1));
        }
        if !hints.is_empty() {
            _ = write!(out, "[{}]", hints.join("; "));
        }
        Ok(out.trim_end().to_owned())
    }
}

/// The alternate form also names the session and the day.
impl fmt::Display for Hit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let message = &self.message;
        write!(f, "id {}, ", message.id)?;
        // A result whose call is not archived stands in a user's message, but is not their words.
        let own = self.passage.iter().find(|excerpt| excerpt.id == message.id);
        source(f, own.map_or(&message.role, |own| &own.kind), &self.tool, &self.subject)?;
        if f.alternate() {
            write!(f, ", session {:.8}, {}", message.session, message.archived_at.strftime("%F"))?;
        }
        match self.copies {
            0 => {}
            1 => write!(f, ", and 1 older copy")?,
            copies => write!(f, ", and {copies} older copies")?,
        }
        if !self.lacks.is_empty() {
            write!(f, " (lacks: {:.MAX_ECHO_CHARS$})", self.lacks.join(", "))?;
        }
        writeln!(f)?;
        let is_in_heading = |excerpt: &&Excerpt| {
            let only_argument = excerpt.text.split_once(": ").map(|(_, value)| value);
            excerpt.kind == "call"
                && only_argument.is_some()
                && only_argument == self.subject.as_deref()
        };
        self.passage
            .iter()
            .filter(|excerpt| !is_in_heading(excerpt))
            .try_for_each(|excerpt| excerpt.fmt(f))
    }
}

impl fmt::Display for Excerpt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.kind)?;
        if self.cut_before || self.cut_after {
            write!(f, " (id {}, offset {})", self.id, self.read_from)?;
        }
        let mark = |is_cut| if is_cut { "…" } else { "" };
        let text = format!("{}{}{}", mark(self.cut_before), self.text, mark(self.cut_after));
        writeln!(f, ":")?;
        indented(f, &text)
    }
}

impl fmt::Display for Page {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "id {}, ", self.message.id)?;
        source(f, &self.message.role, &self.tool, &self.subject)?;
        writeln!(f, ", from offset {} of {} characters:", self.offset, self.message.chars)?;
        indented(f, &self.text)?;
        let mut next = Vec::new();
        next.extend(self.next_offset.map(|offset| format!("goes on at offset {offset}")));
        next.extend(self.before.map(|id| format!("the message before has id {id}")));
        next.extend(self.after.map(|id| format!("the message after has id {id}")));
        write!(f, "[{}]", if next.is_empty() { "end".into() } else { next.join("; ") })
    }
}

fn source(
    f: &mut fmt::Formatter<'_>,
    role: &str,
    tool: &Option<String>,
    subject: &Option<String>,
) -> fmt::Result {
    write!(f, "{}", tool.as_deref().unwrap_or(role))?;
    subject.iter().try_for_each(|subject| write!(f, " {subject}"))
}

fn indented(f: &mut fmt::Formatter<'_>, text: &str) -> fmt::Result {
    text.lines().try_for_each(|line| match line {
        "" => writeln!(f),
        line => writeln!(f, "{INDENT}{line}"),
    })
}

pub const MAX_RESULT_CHARS: usize = 6000;
pub const MAX_QUERIES: usize = 6;
const MAX_ECHO_CHARS: usize = 80;
/// For the lines above a query's hits, and for the one below all.
const HEADING_CHARS: usize = 145;
const FOOTER_CHARS: usize = 90;
