//! How often `recall` answers in one call:
//! `cargo bench -p pauseless-store --bench recall -- [--program PATH] [--misses] [EXAM.json…]`.
//!
//! Without files it generates ten sessions. A file has `messages` and `questions`, as [`Exam`] does.
//! With `--program`, that `pauseless` does the searching, so that versions can be compared.

#[path = "../archive/corpus.rs"]
mod corpus;
mod exam;
mod marking;

use std::collections::BTreeMap;
use std::process::Command;

use exam::Exam;
use marking::Marks;
use pauseless_store::archive::Request;

fn main() {
    let mut arguments = std::env::args().skip(1);
    let (mut program, mut lists_misses, mut exams) = (None, false, Vec::new());
    while let Some(argument) = arguments.next() {
        match argument.as_str() {
            "--program" => program = arguments.next(),
            "--misses" => lists_misses = true,
            "--bench" => {}
            file => exams.push(serde_json::from_slice(&fs_err::read(file).unwrap()).unwrap()),
        }
    }
    if exams.is_empty() {
        exams = (100..110).map(Exam::generate).collect();
    }
    let mut marks = BTreeMap::<_, Marks>::new();
    for exam in &exams {
        let home = tempfile::tempdir().unwrap();
        let archive = marking::store(exam, Some(&home.path().join("archive.db")));
        for question in &exam.questions {
            let result = match &program {
                Some(program) => {
                    let mut command = Command::new(program);
                    command.env_clear().env(config::env::HOME, home.path());
                    let output = command.args(["recall", "--", &question.query]).output().unwrap();
                    assert!(output.status.success(), "{output:?}");
                    String::from_utf8(output.stdout).unwrap()
                }
                None => {
                    let queries = vec![question.query.clone()];
                    archive.recall(&Request { queries, ..Request::default() }, None).unwrap()
                }
            };
            marks.entry(question.kind.as_str()).or_default().add(question, &result);
            if !marks.entry("~ all").or_default().add(question, &result) && lists_misses {
                println!("MISSED {} ({})\n{result}\n", question.query, question.answer);
            }
        }
    }
    println!(
        "{:<16}{:>10}{:>12}{:>14}{:>16}",
        "", "questions", "first hit", "first result", "mean characters"
    );
    for (kind, Marks { questions, in_first_hit, in_result, chars }) in marks {
        let percent = |count: usize| 100.0 * count as f64 / questions as f64;
        println!(
            "{:<16}{questions:>10}{:>11.1}%{:>13.1}%{:>16}",
            kind.trim_start_matches("~ "),
            percent(in_first_hit),
            percent(in_result),
            chars / questions
        );
    }
}
