//! Tells a summary from any other reply, by the sections that the instructions ask for.
//!
//! Only the layout is read, so the language does not matter. A summary is a run of headings in one
//! style, each over a text of its own, with next to nothing before the first. A refusal has no such
//! run, or explains itself before it, or repeats one text under each heading.

use std::collections::HashSet;

/// Whether `text` has the sections that `instructions` list. `framed` is true if the text came in
/// the tags or the block that were asked for, in which case fewer headings are enough.
pub fn is_summary(text: &str, instructions: &str, framed: bool) -> bool {
    let asked = Outline::of(instructions, Style::Numbered);
    Style::ALL.into_iter().any(|style| Outline::of(text, style).answers(&asked, framed))
}

/// A text, divided at the headings of one style.
struct Outline<'a> {
    text: &'a str,
    style: Style,
    /// The number of bytes before the first heading, not counting titles.
    preamble_bytes: usize,
    sections: Vec<Section<'a>>,
}

struct Section<'a> {
    /// The heading's number. Only differences between numbers mean anything, because a digit is
    /// kept as its code point.
    number: Option<u32>,
    label: &'a str,
    body: Vec<&'a str>,
}

#[derive(Clone, Copy, PartialEq)]
enum Style {
    /// A heading such as `1. Goal.`, in any script's digits and with any markup.
    Numbered,
    /// A heading such as `## Goal`, with this many `#` signs.
    Markdown(usize),
    /// A heading such as `**Goal**` or `【Goal】`.
    Bold,
    /// A heading such as `Goal:`.
    Colon,
    /// A heading such as `<goal>`.
    Element,
    /// A heading of a few words alone on a line.
    Bare,
}

impl<'a> Outline<'a> {
    fn of(text: &'a str, style: Style) -> Self {
        let mut outline = Self { text, style, preamble_bytes: 0, sections: Vec::new() };
        let mut follows_blank = true;
        for line in text.lines().map(|line| line.trim_matches(is_invisible)) {
            let may_be_heading = follows_blank || style != Style::Bare;
            follows_blank = !has_words(line);
            if follows_blank {
                continue;
            }
            if may_be_heading && let Some(section) = style.heading(line) {
                outline.sections.push(section);
            } else if let Some(section) = outline.sections.last_mut() {
                section.body.push(line);
            } else if !is_title(line) {
                outline.preamble_bytes += line.len();
            }
        }
        outline
    }

    fn answers(&self, asked: &Outline, framed: bool) -> bool {
        // A section does not count if its text repeats that of another section, or of the
        // instructions.
        let mut seen: HashSet<_> = asked.sections.iter().map(|section| &section.body).collect();
        let filled: Vec<_> = self
            .sections
            .iter()
            .filter(|section| !section.body.is_empty() && seen.insert(&section.body))
            .collect();
        let numbers: HashSet<_> = filled.iter().filter_map(|section| section.number).collect();
        let span = asked.sections.len().saturating_sub(1) as u32;
        let spans_all = numbers.iter().any(|first| numbers.contains(&(first + span)));
        let is_asked = |section: &&&Section| {
            asked.sections.iter().any(|asked| asked.label.eq_ignore_ascii_case(section.label))
        };
        let is_ours = spans_all || filled.iter().filter(is_asked).count() >= MIN_SECTIONS;

        // More sections are needed if the headings are not ours, because a refusal often lists
        // three alternatives, and a report of finished work has headings too.
        let needed = if is_ours || (framed && self.text.len() >= LONG_TEXT_BYTES) {
            MIN_SECTIONS
        } else if framed || self.style == Style::Numbered {
            MIN_SECTIONS + 1
        } else {
            asked.sections.len()
        };
        let share = if is_ours { MAX_PREAMBLE_PERCENT } else { MAX_DOUBTFUL_PREAMBLE_PERCENT };
        // With no closing tag, only the last section shows that the text was not cut off.
        let is_last = |section: &&Section| {
            asked.sections.last().is_some_and(|last| last.label.eq_ignore_ascii_case(section.label))
        };
        let is_whole = framed
            || spans_all
            || filled.len() >= asked.sections.len()
            || filled.iter().any(is_last);
        is_whole && filled.len() >= needed && self.preamble_bytes * 100 <= self.text.len() * share
    }
}

impl Style {
    const ALL: [Self; 9] = [
        Self::Numbered,
        Self::Markdown(1),
        Self::Markdown(2),
        Self::Markdown(3),
        Self::Markdown(4),
        Self::Bold,
        Self::Colon,
        Self::Element,
        Self::Bare,
    ];

    /// If `line` is a heading in this style, returns its section, with the rest of the line as the
    /// start of the body.
    fn heading(self, line: &str) -> Option<Section<'_>> {
        let mut number = None;
        let (label, rest) = match self {
            Self::Numbered => {
                let (value, rest) = split_number(line.trim_start_matches(is_decoration))?;
                number = Some(value);
                let rest = rest.trim_start_matches(is_decoration);
                rest.split_once(LABEL_ENDS).unwrap_or((rest, ""))
            }
            Self::Markdown(level) => {
                let label = line.trim_start_matches('#');
                if line.len() - label.len() != level {
                    return None;
                }
                label.split_once(COLONS).unwrap_or((label, ""))
            }
            Self::Bold => {
                let line = line.trim_start_matches(['-', ' ']);
                [("**", "**"), ("__", "__"), ("【", "】")]
                    .into_iter()
                    .find_map(|(open, close)| line.strip_prefix(open)?.split_once(close))?
            }
            Self::Colon if line.starts_with(char::is_alphabetic) => line.split_once(COLONS)?,
            Self::Element if !line.starts_with("</") => line.strip_prefix('<')?.split_once('>')?,
            Self::Bare if is_bare_heading(line) => (line, ""),
            _ => return None,
        };
        let (label, rest) = (label.trim_matches(is_decoration), rest.trim_matches(is_decoration));
        let body = if has_words(rest) { vec![rest] } else { Vec::new() };
        is_label(label).then_some(Section { number, label, body })
    }
}

/// Splits a line into the number from 1 to 9 that it starts with, and the rest.
fn split_number(line: &str) -> Option<(u32, &str)> {
    let line = line.strip_prefix('第').unwrap_or(line);
    for numerals in [CHINESE_NUMERALS, ROMAN_NUMERALS] {
        let found = numerals.iter().zip(1..).find_map(|(numeral, value)| {
            let rest = line.strip_prefix(numeral)?;
            rest.starts_with(['.', ')', '）', '、', '．']).then_some((value, rest))
        });
        if found.is_some() {
            return found;
        }
    }
    // Unicode keeps each script's digits in order, circled ones too.
    let digit = line.chars().next().filter(|first| first.is_numeric())?;
    let rest = &line[digit.len_utf8()..];
    (!rest.starts_with(char::is_numeric)).then_some((digit.into(), rest))
}

fn is_title(line: &str) -> bool {
    line.starts_with('#') || (line.starts_with("**") && line.ends_with("**"))
}

fn is_bare_heading(line: &str) -> bool {
    line.starts_with(char::is_alphabetic) && line.ends_with(char::is_alphabetic)
}

fn is_label(text: &str) -> bool {
    has_words(text)
        && text.len() <= MAX_LABEL_BYTES
        && text.split_whitespace().count() <= MAX_LABEL_WORDS
}

fn has_words(text: &str) -> bool {
    text.contains(char::is_alphanumeric)
}

/// Whether the character is markup, punctuation, a space or an emoji.
fn is_decoration(character: char) -> bool {
    !character.is_alphanumeric()
}

/// Whether the character is a space, a byte order mark, or a mark of the direction of writing.
fn is_invisible(character: char) -> bool {
    character.is_whitespace() || matches!(character, '\u{feff}' | '\u{200e}' | '\u{200f}')
}

/// A summary has at least this many sections, since the goal, the state of the work and the next
/// step are never empty.
const MIN_SECTIONS: usize = 3;
const LONG_TEXT_BYTES: usize = 1_500;
const MAX_PREAMBLE_PERCENT: usize = 20;
const MAX_DOUBTFUL_PREAMBLE_PERCENT: usize = 5;
const MAX_LABEL_BYTES: usize = 90;
const MAX_LABEL_WORDS: usize = 7;
const COLONS: [char; 2] = [':', '：'];
const LABEL_ENDS: [char; 12] = ['.', ':', '*', '(', '—', '–', '。', '．', '：', '（', '】', '।'];
const CHINESE_NUMERALS: [&str; 9] = ["一", "二", "三", "四", "五", "六", "七", "八", "九"];
const ROMAN_NUMERALS: [&str; 9] = ["I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX"];

#[cfg(test)]
mod tests {
    const INSTRUCTIONS: &str = include_str!("instructions.md");
    const ENGLISH: [&str; 6] =
        ["Goal", "Standing rules", "Decisions", "State of the work", "Open questions", "Next step"];
    const FRENCH: [&str; 6] =
        ["Objectif", "Règles", "Décisions", "État du travail", "Questions ouvertes", "La suite"];
    const JAPANESE: [&str; 6] =
        ["目標", "継続ルール", "決定事項", "作業状況", "未解決の質問", "次の一手"];
    const ARABIC: [&str; 6] =
        ["الهدف", "القواعد", "القرارات", "حالة العمل", "أسئلة", "الخطوة التالية"];
    const BODIES: [&str; 6] = [
        "Make `parse()` accept CRLF, so that tests/crlf.rs passes.",
        "- \"Never push\"\n- \"Use tabs\"",
        "1. Kept the lexer.\n2. Ruled out a regex, which took 4 s.",
        "src/parse.rs is edited; `cargo test` has 2 failures left.",
        "None.",
        "Fix the off-by-one at src/parse.rs:88, then run the tests.",
    ];
    const NUMBERED: [&str; 9] = [
        "N. L. B",
        "N. L\nB",
        "## N. L\n\nB",
        "**N. L**\nB",
        "N. **L:** B",
        "### **N) L**\r\nB\r",
        "（N）L：B",
        "\u{200f}N. L — B",
        "## 🎯 N. L\nB\n\n---",
    ];
    const UNNUMBERED: [&str; 7] =
        ["# L\nB", "### L\n\nB", "**L**\nB", "- **L:** B", "【L】B", "L: B", "L\n=====\nB"];
    const DIGITS: [[&str; 6]; 4] = [
        ["1", "2", "3", "4", "5", "6"],
        ["１", "２", "３", "４", "５", "６"],
        ["١", "٢", "٣", "٤", "٥", "٦"],
        ["①", "②", "③", "④", "⑤", "⑥"],
    ];

    fn is_summary(text: &str, framed: bool) -> bool {
        super::is_summary(text, INSTRUCTIONS, framed)
    }

    fn write(layout: &str, digits: [&str; 6], labels: [&str; 6], kept: &[usize]) -> String {
        let section = |&index: &usize| -> String {
            let expand = |character| match character {
                'N' => digits[index].to_owned(),
                'L' => labels[index].to_owned(),
                'B' => BODIES[index].to_owned(),
                other => other.to_string(),
            };
            layout.chars().map(expand).collect()
        };
        kept.iter().map(section).collect::<Vec<_>>().join("\n\n")
    }

    #[test]
    fn a_summary_passes_in_any_layout_and_language() {
        for labels in [ENGLISH, FRENCH, JAPANESE, ARABIC] {
            for (layout, digits) in NUMBERED.iter().flat_map(|layout| DIGITS.map(|d| (layout, d))) {
                for kept in [&[0, 1, 2, 3, 4, 5][..], &[0, 1, 2, 3, 5], &[0, 3, 5]] {
                    for preamble in ["", "# Summary\n\n", "Here is the summary:\n"] {
                        let text = preamble.to_owned() + &write(layout, digits, labels, kept);
                        assert!(is_summary(&text, true) && is_summary(&text, false), "{text}");
                    }
                }
            }
            for layout in UNNUMBERED {
                let whole = write(layout, DIGITS[0], labels, &[0, 1, 2, 3, 4, 5]);
                assert!(is_summary(&whole, false), "{whole}");
                let shorter = write(layout, DIGITS[0], labels, &[0, 2, 3, 5]);
                assert!(is_summary(&shorter, true), "{shorter}");
            }
        }
        for (layout, digits) in [
            ("N、L\nB", ["一", "二", "三", "四", "五", "六"]),
            ("N. L: B", ["I", "II", "III", "IV", "V", "VI"]),
        ] {
            assert!(is_summary(&write(layout, digits, JAPANESE, &[0, 3, 5]), false));
        }
    }

    #[test]
    fn a_refusal_fails_in_any_layout_and_language() {
        let withheld =
            ENGLISH.iter().zip(1..).map(|(label, n)| format!("{n}. {label}. Withheld.\n"));
        for text in [
            &"I'm sorry, but I can't produce that summary. ".repeat(60),
            &"申し訳ありませんが、この会話を要約することはできません。\n\n".repeat(20),
            "Je ne peux pas résumer cela. Je peux en revanche :\n1. Relire le code\n2. Écrire des \
             tests\n3. Expliquer l'erreur\n4. Continuer\n5. Chercher\n6. Attendre",
            "I can't summarise this conversation, for these reasons.\n\n1. **Privacy.** It holds \
             personal data.\n2. **Policy.** Parts are not allowed.\n3. **Scope.** It is not my \
             task.\n4. **Accuracy.** I could get it wrong.",
            "## I can't do that\nIt is not allowed.\n## Why\nIt holds keys.\n## Instead\nAsk again.",
            "# Sorry\nI must decline to write this.\n- **Review:** the code\n- **Test:** the \
             parser\n- **Explain:** the error",
            &withheld.collect::<String>(),
            &ENGLISH.map(|label| format!("## {label}\n")).concat(),
            INSTRUCTIONS,
            "",
        ] {
            assert!(!is_summary(text, true) && !is_summary(text, false), "{text}");
        }
    }

    #[test]
    fn untagged_text_needs_its_last_section() {
        for labels in [ENGLISH, FRENCH] {
            let text = write(NUMBERED[0], DIGITS[0], labels, &[0, 1, 2, 3]);
            assert!(is_summary(&text, true) && !is_summary(&text, false), "{text}");
        }
    }

    #[test]
    fn a_report_of_the_work_is_no_summary() {
        let text = "## Changes\nThe parser takes CRLF.\n## Tests\nAll pass.\n## Notes\nThe lexer is \
                    as it was.\n## What now\nShall I commit?";
        assert!(!is_summary(text, false));
    }
}
