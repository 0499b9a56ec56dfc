//! Cuts a text into numbered lines and their words, however the lines end.

use crate::io::fault::{excerpt, malformed, within};
use std::fmt::Display;
use std::io::{self, Read};
use std::ops::Range;

/// The format's own limit is 1024.
const MAX_LINE: usize = 1 << 20;
/// The bytes that are read at a time.
const BLOCK: usize = 64 << 10;

/// It works on bytes, so comments may be in any encoding that extends ASCII.
pub struct Lines<'a> {
    reader: &'a mut dyn Read,
    /// Lines are used where they lie: reading a fresh copy of one would stall the processor.
    buffer: Vec<u8>,
    /// Whether all of the buffer is ASCII.
    is_ascii: bool,
    line: Range<usize>,
    /// Where the next line starts.
    next: usize,
    number: u64,
    /// Whether the last line ended with a carriage return, which a line feed may belong to.
    after_return: bool,
}

impl<'a> Lines<'a> {
    pub fn new(reader: &'a mut dyn Read) -> Self {
        let (buffer, line) = (Vec::new(), 0..0);
        Self { reader, buffer, is_ascii: true, line, next: 0, number: 0, after_return: false }
    }

    /// Moves to the next line, if there is one.
    #[inline]
    pub fn advance(&mut self) -> io::Result<bool> {
        let is_there = self.find_line()?;
        if !self.is_ascii {
            self.clean_line();
        }
        Ok(is_there)
    }

    /// Editors add byte-order marks, and text from a web page has no-break spaces.
    fn clean_line(&mut self) {
        let line = &mut self.buffer[self.line.clone()];
        if !line.is_ascii()
            && let Ok(text) = str::from_utf8(line)
        {
            let text = text.trim_start_matches('\u{feff}').replace('\u{a0}', " ");
            line[..text.len()].copy_from_slice(text.as_bytes());
            self.line.end = self.line.start + text.len();
        }
    }

    #[inline]
    fn find_line(&mut self) -> io::Result<bool> {
        let mut len = 0;
        loop {
            if self.next < self.buffer.len() && std::mem::take(&mut self.after_return) {
                self.next += usize::from(self.buffer[self.next] == b'\n');
            }
            let rest = &self.buffer[self.next + len..];
            let end = find_blank(rest, b'\r', |byte| matches!(byte, b'\n' | b'\r'));
            len += end.unwrap_or(rest.len());
            if len > MAX_LINE {
                self.number += 1;
                return Err(self.fault(format!("it is longer than the limit of {MAX_LINE} bytes")));
            }
            if end.is_some() || !self.read_block()? {
                let is_there = end.is_some() || len > 0;
                self.line = self.next..self.next + len;
                self.after_return = self.buffer.get(self.line.end) == Some(&b'\r');
                self.next = self.line.end + usize::from(end.is_some());
                self.number += u64::from(is_there);
                return Ok(is_there);
            }
        }
    }

    /// Drops the lines that are done and reads on, and says whether there was more.
    #[cold]
    fn read_block(&mut self) -> io::Result<bool> {
        self.buffer.drain(..self.next);
        (self.line, self.next) = (0..0, 0);
        let kept = self.buffer.len();
        self.buffer.resize(kept + BLOCK, 0);
        // Only once, because a pipe may have no more yet.
        let count = loop {
            match self.reader.read(&mut self.buffer[kept..]) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                result => break result?,
            }
        };
        self.buffer.truncate(kept + count);
        self.is_ascii = self.buffer.is_ascii();
        Ok(count > 0)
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
    #[inline]
    pub fn text(&self) -> &[u8] {
        self.buffer[self.line.clone()].trim_ascii()
    }

    /// The line's [`words`], which must be as many as `names`: at most 3.
    #[inline]
    pub fn words(&self, names: &[&str]) -> io::Result<[&[u8]; 3]> {
        let (mut words, mut count) = ([&[][..]; 3], 0);
        for word in self::words(&self.buffer[self.line.clone()]) {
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
#[inline]
pub fn words(mut text: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(
        #[inline(always)]
        move || {
            let rest = text.trim_ascii_start();
            let len = find_blank(rest, b' ', u8::is_ascii_whitespace).unwrap_or(rest.len());
            rest.first().filter(|&&first| first != b'%')?;
            text = &rest[len..];
            Some(&rest[..len])
        },
    )
}

/// The position of the first byte that `is_wanted`. None above `highest` is, so eight such are
/// passed at once.
#[inline(always)]
fn find_blank(text: &[u8], highest: u8, is_wanted: impl Fn(&u8) -> bool) -> Option<usize> {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    let mut start = 0;
    while let Some(&bytes) = text[start..].first_chunk() {
        let word = u64::from_le_bytes(bytes);
        // The lowest bit of it is in the first byte that borrows.
        let low = word.wrapping_sub(ONES * u64::from(highest + 1)) & !word & (ONES << 7);
        if low == 0 {
            start += 8;
            continue;
        }
        start += low.trailing_zeros() as usize / 8;
        if is_wanted(&text[start]) {
            return Some(start);
        }
        start += 1;
    }
    text[start..].iter().position(is_wanted).map(|position| start + position)
}
