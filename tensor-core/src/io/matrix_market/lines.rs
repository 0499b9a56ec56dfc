//! Cuts a text into numbered lines and their words, however the lines end.

use crate::io::fault::{excerpt, malformed, within};
use std::fmt::Display;
use std::io::{self, BufRead, ErrorKind};

/// The format's own limit is 1024.
const MAX_LINE: usize = 1 << 20;

/// It works on bytes, so comments may be in any encoding that extends ASCII.
pub struct Lines<'a> {
    reader: Box<dyn BufRead + 'a>,
    line: Vec<u8>,
    number: u64,
    /// Whether the last line ended with a carriage return, which a line feed may belong to.
    after_return: bool,
}

impl<'a> Lines<'a> {
    pub fn new(reader: impl BufRead + 'a) -> Self {
        Self { reader: Box::new(reader), line: Vec::new(), number: 0, after_return: false }
    }

    /// Moves to the next line, if there is one.
    pub fn advance(&mut self) -> io::Result<bool> {
        let is_there = self.read_line()?;
        // Editors add byte-order marks, and text from a web page has no-break spaces.
        if !self.line.is_ascii()
            && let Ok(text) = str::from_utf8(&self.line)
        {
            self.line = text.trim_start_matches('\u{feff}').replace('\u{a0}', " ").into();
        }
        Ok(is_there)
    }

    fn read_line(&mut self) -> io::Result<bool> {
        self.line.clear();
        loop {
            let buffer = match self.reader.fill_buf() {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                result => result?,
            };
            if buffer.is_empty() {
                self.number += u64::from(!self.line.is_empty());
                return Ok(!self.line.is_empty());
            }
            if std::mem::take(&mut self.after_return) && buffer[0] == b'\n' {
                self.reader.consume(1);
                continue;
            }
            let end = buffer.iter().position(|byte| matches!(byte, b'\n' | b'\r'));
            let len = end.unwrap_or(buffer.len());
            self.line.extend_from_slice(&buffer[..len]);
            self.after_return = buffer.get(len) == Some(&b'\r');
            self.reader.consume(len + usize::from(end.is_some()));
            if self.line.len() > MAX_LINE {
                self.number += 1;
                return Err(self.fault(format!("it is longer than the limit of {MAX_LINE} bytes")));
            }
            if end.is_some() {
                self.number += 1;
                return Ok(true);
            }
        }
    }

    /// Moves to the next line that is more than spaces and a comment, if there is one.
    pub fn advance_to_words(&mut self) -> io::Result<bool> {
        while self.advance()? {
            if self.text().first().is_some_and(|&first| first != b'%') {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The line, without the spaces around it.
    pub fn text(&self) -> &[u8] {
        self.line.trim_ascii()
    }

    /// The line's [`words`], which must be as many as `names`: at most 3.
    pub fn words(&self, names: &[&str]) -> io::Result<[&[u8]; 3]> {
        let (mut words, mut count) = ([&[][..]; 3], 0);
        for word in self::words(self.text()) {
            words[count.min(2)] = word;
            count += 1;
        }
        if count == names.len() {
            return Ok(words);
        }
        let found = excerpt(self.text());
        Err(self.fault(format!(
            "expected `{}`, with spaces between, but found {found}",
            names.join(" ")
        )))
    }

    /// The line breaks the format.
    pub fn fault(&self, cause: impl Display) -> io::Error {
        self.locate(malformed(cause))
    }

    /// Names the line in `cause`.
    pub fn locate(&self, cause: io::Error) -> io::Error {
        within(format_args!("line {}", self.number.max(1)), cause)
    }
}

/// The words before any comment.
pub fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let words = text.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    words.take_while(|word| word[0] != b'%')
}
