//! Masking what the session has shown to be secret, and what failed programs print.

use std::collections::HashSet;
use std::io::{self, BufRead};
use std::process::Output;

use mask::{Scanner, mask, mask_known};
use serde_json::Value;

/// The secrets of a transcript that `reply` repeats. In the transcript they have a shape, as in a
/// `.env` file that was read, where the reply may mention them in passing.
pub fn repeated_in(reply: &str, transcript: impl BufRead) -> io::Result<HashSet<String>> {
    let (mut scanner, mut repeated) = (Scanner::default(), HashSet::new());
    for line in transcript.split(b'\n') {
        let mut values = vec![serde_json::from_slice(&line?).unwrap_or_default()];
        while let Some(value) = values.pop() {
            match value {
                Value::Array(items) => values.extend(items),
                Value::Object(fields) => values.extend(fields.into_values()),
                // An image, or a signature.
                Value::String(text)
                    if text.len() > MAX_WORD_BYTES && !text.contains([' ', '\n', '"']) => {}
                Value::String(text) => {
                    let secrets = scanner.distinctive_secrets(&text).into_iter();
                    repeated
                        .extend(secrets.filter(|found| reply.contains(found)).map(String::from));
                }
                _ => {}
            }
        }
    }
    Ok(repeated)
}

/// The end of what a program that failed has printed, as one masked line.
pub fn failure_line(output: &Output, known: &[String]) -> String {
    let printed = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    let masked = mask(&mask_known(&printed.join("\n"), known));
    let line = masked.split_whitespace().collect::<Vec<_>>().join(" ");
    match &line[line.ceil_char_boundary(line.len().saturating_sub(MAX_ERROR_BYTES))..] {
        "" => output.status.to_string(),
        end => end.to_owned(),
    }
}

const MAX_WORD_BYTES: usize = 4_096;
const MAX_ERROR_BYTES: usize = 300;
