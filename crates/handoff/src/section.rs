//! A section of HANDOFF.md. Two comments enclose it, which tell it from the user's own text.

use std::fmt;
use std::ops::Range;

use control::local_time;
use encoding_rs::{Encoding, UTF_8, UTF_16BE};
use jiff::Timestamp;

use crate::Draft;
use crate::marker::{CLOSE, OPEN, comment};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Section {
    /// By this a job knows that its section is written already.
    pub id: String,
    /// When the session ended. A section that came late stands above newer ones.
    pub time: Timestamp,
    /// The date, the branch and the task.
    pub title: String,
    pub body: String,
    /// The session whose earlier section it replaces. The file does not name it.
    pub session: String,
    /// A digest of that session and of the words as they were written. Empty if the file has none.
    seal: String,
}

/// A random id, which also serves as a session's.
pub fn new_id() -> String {
    uuid::Uuid::new_v4().to_string()
}

impl Section {
    pub fn new(
        id: &str,
        session: &str,
        time: Timestamp,
        branch: Option<&str>,
        draft: Draft,
    ) -> Self {
        let title = [&local_time(time), branch.unwrap_or(DETACHED), &draft.task].join(BETWEEN);
        let (id, session, body) = (id.to_owned(), session.to_owned(), draft.body);
        let section = Self { id, time, title, body, session, seal: String::new() };
        Self { seal: section.seal_for(&section.session), ..section }
    }

    pub fn is_for(&self, branch: Option<&str>) -> bool {
        self.title.split(BETWEEN).nth(1) == Some(branch.unwrap_or(DETACHED))
    }

    pub fn task(&self) -> &str {
        self.title.splitn(3, BETWEEN).last().unwrap_or_default()
    }

    /// A file's sections, newest first, and the rest of its text.
    pub(crate) fn split(text: &str) -> (Vec<Self>, String) {
        let (sections, rest) = Self::scan(text);
        let mut sections: Vec<_> = sections.into_iter().map(|(section, _)| section).collect();
        sections.sort_by_key(|section| std::cmp::Reverse(section.time));
        (sections, rest)
    }

    /// The same in the file's order, each with its lines. Those are none if it is never closed.
    fn scan(text: &str) -> (Vec<(Self, Range<usize>)>, String) {
        let mut sections = Vec::<(Self, Range<usize>)>::new();
        let (mut rest, mut inside) = (String::new(), false);
        for (number, line) in text.lines().enumerate() {
            let open = sections.last_mut().filter(|_| inside);
            if let Some(section) = Self::opened_by(line) {
                sections.push((section, number..number));
                inside = true;
            } else if comment(line).is_some_and(|words| words.eq_ignore_ascii_case(CLOSE)) {
                open.into_iter().for_each(|(_, lines)| lines.end = number + 1);
                inside = false;
            } else if let Some((section, _)) = open {
                match line.trim_start().strip_prefix("## ").filter(|_| section.title.is_empty()) {
                    Some(title) => section.title = title.trim().to_owned(),
                    None => section.body.extend([line, "\n"]),
                }
            } else if !(line.trim().is_empty() && rest.ends_with("\n\n")) {
                rest.extend([line, "\n"]);
            }
        }
        sections.iter_mut().for_each(|(section, _)| section.body = section.body.trim().to_owned());
        (sections, rest.trim().to_owned())
    }

    fn opened_by(line: &str) -> Option<Self> {
        let (name, rest) = comment(line)?.split_at_checked(OPEN.len())?;
        let mut words = rest.split_whitespace();
        let time = words.next().filter(|_| name.eq_ignore_ascii_case(OPEN))?.parse().ok()?;
        let (id, seal) = (words.next()?.into(), words.next().unwrap_or_default().into());
        Some(Self { id, time, seal, ..Self::default() })
    }

    /// Only letters and digits count, so a formatter does not break it, and an edit does.
    fn seal_for(&self, session: &str) -> String {
        let words: String = self.to_string().chars().filter(|c| c.is_alphanumeric()).collect();
        blake3::hash(format!("{session} {words}").as_bytes()).to_hex()[..SEAL_CHARS].to_owned()
    }

    /// The file's bytes with this section on top, in the file's own encoding and line endings. Its
    /// session's earlier section goes, unless someone has edited that. Every other byte stays.
    /// `None` if it has the section already.
    pub(crate) fn add_to(&self, old: &[u8]) -> Option<Vec<u8>> {
        let (encoding, bom) = Encoding::for_bom(old).unwrap_or((UTF_8, 0));
        let text = encoding.decode_without_bom_handling(&old[bom..]).0;
        let sections = Self::scan(&text).0;
        if sections.iter().any(|(section, _)| section.id == self.id) {
            return None;
        }
        // encoding_rs reads UTF-16, but does not write it.
        let encode = |text: &str| match encoding {
            _ if encoding == UTF_8 => text.as_bytes().to_vec(),
            _ if encoding == UTF_16BE => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            _ => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        };
        // Counted in lines, since a byte that is not UTF-8 has another length once decoded.
        let newline = encode("\n");
        let start_of = |line: usize| {
            let ends = old.chunks(newline.len()).enumerate().filter(|(_, unit)| *unit == newline);
            [bom].into_iter().chain(ends.map(|(index, _)| (index + 1) * newline.len())).nth(line)
        };
        let is_own = |section: &Self| section.seal == section.seal_for(&self.session);
        let earlier = sections.iter().find(|(section, lines)| !lines.is_empty() && is_own(section));
        if let Some((_, lines)) = earlier {
            let blank = usize::from(text.lines().nth(lines.end).is_some_and(|it| it.is_empty()));
            let end = start_of(lines.end + blank).unwrap_or(old.len());
            let new = self.add_to(&[&old[..start_of(lines.start)?], &old[end..]].concat())?;
            // With nothing else in the file, the section alone has shown its line endings.
            let has_lost_them = text.contains("\r\n") && !new.contains(&b'\r');
            let with_return = |unit| if unit == newline { encode("\r\n") } else { Vec::from(unit) };
            return Some(match has_lost_them {
                true => new.chunks(newline.len()).flat_map(with_return).collect(),
                false => new,
            });
        }

        let at = start_of(head_lines(&text));
        let before = if at.is_none() { "\n\n" } else { "" };
        let at = at.unwrap_or(old.len());
        let after = if at < old.len() { "\n" } else { "" };
        let Self { id, time, seal, .. } = self;
        let mut added = format!(
            "{before}<!-- {OPEN} {time:.3} {id} {seal} -->\n{self}\n\n<!-- {CLOSE} -->\n{after}"
        );
        if text.split_once('\n').is_some_and(|(first, _)| first.ends_with('\r')) {
            added = added.replace('\n', "\r\n");
        }
        Some([&old[..at], &encode(&added), &old[at..]].concat())
    }
}

impl fmt::Display for Section {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "## {}\n\n{}", self.title, self.body)
    }
}

/// How many lines stay on top: the front matter and the title, with the blank lines after them.
fn head_lines(text: &str) -> usize {
    let lines: Vec<_> = text.lines().map(str::trim_end).take(MAX_HEAD_LINES).collect();
    let past_blanks =
        |from: usize| from + lines[from..].iter().take_while(|line| line.is_empty()).count();
    let front_matter = match lines.split_first() {
        Some((&"---", rest)) => rest.iter().position(|line| *line == "---").map_or(0, |at| at + 2),
        _ => 0,
    };
    match past_blanks(front_matter) {
        at if lines.get(at).is_some_and(|line| line.starts_with("# ")) => past_blanks(at + 1),
        at => at,
    }
}

/// A branch's name has no spaces, so this cannot be part of one.
const BETWEEN: &str = " · ";
const DETACHED: &str = "detached HEAD";
const SEAL_CHARS: usize = 12;
const MAX_HEAD_LINES: usize = 100;

#[cfg(test)]
mod tests {
    use super::*;

    fn section(id: &str, second: i64) -> Section {
        let draft = Draft { task: "Fix a · b".into(), body: "### Open\n- naïve".into() };
        Section::new(id, id, Timestamp::from_second(second).unwrap(), Some("fix/a"), draft)
    }

    /// As the file gives it back.
    fn unnamed(id: &str, second: i64) -> Section {
        Section { session: String::new(), ..section(id, second) }
    }

    #[test]
    fn any_file_keeps_its_bytes_and_gives_the_section_back() {
        let parts = ["# Title", "---", "", "notes", "## Old", "caf\u{e9}", "```"];
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..2_000 {
            let ending = random.choice(["\n", "\r\n"]).unwrap();
            let lines: Vec<_> = (0..random.usize(..7)).flat_map(|_| random.choice(parts)).collect();
            let text = lines.join(ending);
            let units = || "\u{feff}".encode_utf16().chain(text.encode_utf16());
            let old: Vec<u8> = match random.u8(..5) {
                0 => units().flat_map(u16::to_le_bytes).collect(),
                1 => units().flat_map(u16::to_be_bytes).collect(),
                2 => format!("\u{feff}{text}").into(),
                3 => text.chars().map(|latin| latin as u8).collect(),
                _ => text.clone().into(),
            };
            let new = section("a", 1).add_to(&old).unwrap();

            let same = old.iter().zip(&new).take_while(|(old, new)| old == new).count();
            assert!(new.ends_with(&old[same..]), "{text:?}");
            let read = UTF_8.decode(&new).0;
            assert_eq!(Section::split(&read).0, [unnamed("a", 1)], "{text:?}");
            let crlf = if text.contains('\r') { read.matches('\n').count() } else { 0 };
            assert_eq!(read.matches("\r\n").count(), crlf, "{text:?}");
            assert_eq!(section("a", 1).add_to(&new), None);

            let later = Section { id: "b".into(), ..section("a", 2) };
            assert_eq!(later.add_to(&new), later.add_to(&old), "{text:?}");
        }
    }

    #[test]
    fn a_sessions_section_is_replaced_unless_its_words_were_edited() {
        let ids = |file: &str| {
            let later = Section { id: "later".into(), ..section("a", 3) };
            let new = String::from_utf8(later.add_to(file.as_bytes()).unwrap()).unwrap();
            assert_eq!(new.contains('\r'), file.contains('\r'));
            Section::split(&new).0.into_iter().map(|section| section.id).collect::<Vec<_>>()
        };
        let own = String::from_utf8(section("a", 1).add_to(b"").unwrap()).unwrap();
        let both = String::from_utf8(section("b", 2).add_to(own.as_bytes()).unwrap()).unwrap();
        assert_eq!(ids(&both), ["later", "b"]);
        assert_eq!(ids(&own.replace("- na", "\n* na").replace('\n', "\r\n")), ["later"]);
        assert_eq!(ids(&own.replace("Open", "Open, and mine")), ["later", "a"]);
        assert_eq!(ids(&own.replace(CLOSE, "")), ["later", "a"]);
    }

    #[test]
    fn sections_go_under_the_title_and_are_read_newest_first() {
        let old = b"---\nkind: notes\n---\n# Handoff\n\nMy own words.\n";
        let new = section("late", 1).add_to(&section("new", 2).add_to(old).unwrap()).unwrap();
        let new = String::from_utf8(new).unwrap();
        assert!(new.starts_with("---\nkind: notes\n---\n# Handoff\n\n<!--"), "{new}");
        let (sections, rest) = Section::split(&new);
        assert_eq!(sections, [unnamed("new", 2), unnamed("late", 1)]);
        assert_eq!(rest.as_bytes(), old.trim_ascii());
        assert_eq!(sections[0].task(), "Fix a · b");
        assert!(sections[0].is_for(Some("fix/a")) && !sections[0].is_for(None));
    }
}
