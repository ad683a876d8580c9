//! Finding a summary's sections by the tags that the instructions ask for.

use std::ops::Range;

/// The sections of one summary.
pub struct Sections<'a> {
    text: &'a str,
    /// For each of [`TAGS`], where its element stands, with its tags.
    elements: [Option<Range<usize>>; TAGS.len()],
}

impl<'a> Sections<'a> {
    /// Returns `None` unless `text` is a whole summary. The goal, the state and the next step are
    /// never empty, and the closing tag of the last shows that the text was not cut off.
    pub fn parse(text: &'a str) -> Option<Self> {
        let lowercase = text.to_ascii_lowercase();
        let sections = Self { text, elements: TAGS.map(|tag| find_element(&lowercase, tag)) };
        let [goal, state, next] = ["goal", "state", "next"].map(|tag| sections.body(tag));
        // A refusal in the right form has the same words in every section.
        let differ = goal != state || state != next;
        let have_words = [goal, state, next].iter().all(|it| it.contains(char::is_alphanumeric));
        (differ && have_words).then_some(sections)
    }

    /// The summary without any preamble or wrapper. Text after the last section stays, since the
    /// user's own instructions may have asked for it.
    pub fn text(&self) -> &'a str {
        let start = self.elements.iter().flatten().map(|element| element.start).min();
        let text = self.text[start.unwrap_or(0)..].trim_end();
        let unwrap = |text: &'a str, end: &&str| text.strip_suffix(end).unwrap_or(text).trim_end();
        ["```", "</summary>", "```"].iter().fold(text, unwrap)
    }

    /// The decisions and the state, with their tags. These stay true as a record of their time,
    /// while a rule may be withdrawn and a question answered.
    pub fn findings(&self) -> String {
        let elements = ["decisions", "state"].map(|tag| self.element(tag));
        elements.into_iter().flatten().collect::<Vec<_>>().join("\n")
    }

    fn element(&self, tag: &str) -> Option<&'a str> {
        let position = TAGS.iter().position(|known| *known == tag)?;
        Some(&self.text[self.elements[position].clone()?])
    }

    fn body(&self, tag: &str) -> &'a str {
        let inside = |element: &'a str| &element[tag.len() + 2..element.len() - tag.len() - 3];
        self.element(tag).map_or("", inside).trim()
    }
}

/// Finds an element in lowercase text. A summary may quote a tag, as in a session about XML, so a
/// tag at the edge of a line or beside another tag is preferred.
fn find_element(text: &str, tag: &str) -> Option<Range<usize>> {
    let (open, close) = (format!("<{tag}>"), format!("</{tag}>"));
    let start = preferred(text.match_indices(&open).map(|(at, _)| at), |at| {
        let before = text[..at].trim_end_matches([' ', '\u{feff}']);
        before.is_empty() || before.ends_with(['\n', '>'])
    })?;
    let ends = text[start..].match_indices(&close).map(|(at, _)| start + at + close.len());
    let end = preferred(ends, |at| {
        let after = text[at..].trim_start_matches(' ');
        after.is_empty() || after.starts_with(['\r', '\n', '<'])
    })?;
    Some(start..end)
}

/// The first place that is preferred, or else the first of all.
fn preferred(
    mut places: impl Iterator<Item = usize> + Clone,
    is_preferred: impl Fn(usize) -> bool,
) -> Option<usize> {
    places.clone().find(|at| is_preferred(*at)).or_else(|| places.next())
}

const TAGS: [&str; 6] = ["goal", "rules", "decisions", "state", "questions", "next"];

#[cfg(test)]
mod tests {
    use super::*;

    const WHOLE: &str = "<goal>\nMake `<state>` parse.\n</goal>\n<rules>\nNever push.\n</rules>\n\
        <decisions>\n正規表現は使わない。\n</decisions>\n<state>\nThe lexer ends at </state> now.\n\
        </state>\n<questions>\nNone.\n</questions>\n<next>\nRun the tests.\n</next>";

    #[test]
    fn a_summary_is_found_however_it_is_wrapped() {
        for wrapper in [
            "X",
            "\u{feff}X\n",
            "I will use <goal> tags.\nX",
            "```xml\n<summary>\nX\n</summary>\n```",
        ] {
            let text = wrapper.replace('X', WHOLE);
            let sections = Sections::parse(&text).unwrap();
            assert_eq!(sections.text(), WHOLE);
            assert_eq!(
                sections.findings(),
                "<decisions>\n正規表現は使わない。\n</decisions>\n<state>\nThe lexer ends at </state> \
                 now.\n</state>"
            );
        }
        for text in [
            &WHOLE.replace('\n', "\r\n"),
            "<Goal>Parse.</Goal><STATE>Half done.</STATE> <next>Test.</next>",
        ] {
            assert!(Sections::parse(text).is_some(), "{text}");
        }
    }

    #[test]
    fn any_other_reply_is_no_summary() {
        for text in [
            "I'm sorry, but I can't produce that summary.",
            "1. Goal. Parse.\n2. Standing rules. None.\n4. State. Half done.\n6. Next step. Test.",
            &TAGS.map(|tag| format!("<{tag}>Withheld.</{tag}>")).concat(),
            &TAGS.map(|tag| format!("<{tag}></{tag}>")).concat(),
            WHOLE.strip_suffix("</next>").unwrap(),
            include_str!("instructions.md"),
            "",
        ] {
            assert!(Sections::parse(text).is_none(), "{text}");
        }
    }
}
