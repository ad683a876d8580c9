//! Storing an exam's session, and marking the results of its questions.

use std::path::Path;

use jiff::Timestamp;
use pauseless_store::archive::Archive;

use super::exam::{Exam, Question};

#[derive(Default)]
pub struct Marks {
    pub questions: usize,
    pub in_first_hit: usize,
    pub in_result: usize,
    pub chars: usize,
}

impl Marks {
    /// Returns whether the first hit holds the answer.
    pub fn add(&mut self, question: &Question, result: &str) -> bool {
        let lines = format!("\n{result}");
        let is_first =
            lines.split("\nid ").nth(1).is_some_and(|hit| hit.contains(&question.answer));
        self.questions += 1;
        self.in_first_hit += usize::from(is_first);
        self.in_result += usize::from(result.contains(&question.answer));
        self.chars += result.chars().count();
        is_first
    }
}

pub fn store(exam: &Exam, path: Option<&Path>) -> Archive {
    let archive = Archive::open(path).unwrap();
    let messages: Vec<_> = exam.messages().collect();
    let keys: Vec<_> = (0..messages.len() as u128).map(u128::to_le_bytes).collect();
    archive
        .add("session", &keys, |turn| vec![messages[turn].clone()], Timestamp::UNIX_EPOCH)
        .unwrap();
    while archive.index_next().unwrap() {}
    archive
}
