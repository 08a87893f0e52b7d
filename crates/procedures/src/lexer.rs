//! Splits SQL just far enough to tell parameters and annotations from text that looks like them.
//!
//! It serves every engine, since the macro knows none. `dialect` refuses what an engine would split
//! otherwise.

use crate::{Error, Location};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    Space,
    /// A `--` comment with nothing before it on its line. Only these can be annotations.
    CommentLine,
    Comment,
    /// A string, or a quoted identifier.
    Quoted,
    /// `E'...'` or `$tag$...$tag$`.
    PostgresString,
    Word,
    /// `:name` or `:name.field`.
    Parameter,
    Symbol,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Token<'a> {
    pub(crate) class: Class,
    pub(crate) text: &'a str,
    pub(crate) line: usize,
}

impl Token<'_> {
    pub(crate) fn is_sql(&self) -> bool {
        ![Class::Space, Class::CommentLine, Class::Comment].contains(&self.class)
    }

    pub(crate) fn is_among(&self, words: &[&str]) -> bool {
        words
            .iter()
            .any(|word| word.eq_ignore_ascii_case(self.text))
    }

    /// As the engine gets it, which is without comments, and with only the spaces that it knows.
    pub(crate) fn cleaned(&self) -> &str {
        let is_plain = || self.text.bytes().all(|byte| byte.is_ascii_whitespace());
        match self.is_sql() || (self.class == Class::Space && is_plain()) {
            true => self.text,
            false => " ",
        }
    }
}

/// `start` is where the text begins.
pub(crate) fn tokens<'a>(mut rest: &'a str, start: &Location) -> Result<Vec<Token<'a>>, Error> {
    let mut tokens: Vec<Token<'a>> = Vec::new();
    let (mut line, mut line_is_blank) = (start.line.unwrap_or(1), true);
    let mut brackets = 0usize;
    while let Some(first) = rest.chars().next() {
        let refuse = |cause: &str, help: &str| start.at(line).error(cause, help);
        let unclosed = |opening: &str, closing: &str| {
            let help = format!("add the closing `{closing}`; write a quote inside quotes twice");
            refuse(&format!("this `{opening}` is never closed"), &help)
        };
        let closed_by = |opening: usize, closing: &str| match rest[opening..].find(closing) {
            Some(inside) => Ok(opening + inside + closing.len()),
            None => Err(unclosed(&rest[..opening], closing)),
        };
        let is_slice = || brackets > 0 && tokens.last().is_some_and(ends_operand);
        let (class, length) = match first {
            '-' if rest.starts_with("--") && line_is_blank => {
                (Class::CommentLine, span(rest, |c| c != '\n'))
            }
            '-' if rest.starts_with("--") => (Class::Comment, span(rest, |c| c != '\n')),
            '/' if rest.starts_with("/*!") || rest.starts_with("/*M!") => {
                let cause = "MySQL would run this comment, but comments are not sent";
                return Err(refuse(cause, "write its SQL outside the comment"));
            }
            '/' if rest.starts_with("/*") => (Class::Comment, closed_by(2, "*/")?),
            '*' if rest.starts_with("*/") && !rest.starts_with("*/*") => {
                let help = "comments do not nest; use `--` for the outer one";
                return Err(refuse("this `*/` closes no comment", help));
            }
            // A doubled quote inside makes two tokens, which hide the same text.
            '\'' | '"' | '`' => (Class::Quoted, closed_by(1, &rest[..1])?),
            'E' | 'e' if rest[1..].starts_with('\'') => {
                let length = escape_string(rest).ok_or_else(|| unclosed(&rest[..2], "'"))?;
                (Class::PostgresString, length)
            }
            '$' => match dollar_tag(rest) {
                Some(tag) => (Class::PostgresString, closed_by(tag.len(), tag)?),
                None => (Class::Symbol, 1),
            },
            ':' if rest.starts_with("::") || rest.starts_with(":=") => (Class::Symbol, 2),
            ':' if rest[1..].starts_with(begins_name) && !is_slice() => {
                (Class::Parameter, parameter(rest))
            }
            '‘' | '’' | '“' | '”' | '–' | '—' => {
                let cause = format!("`{first}` is a word processor's sign, and not SQL's");
                return Err(refuse(&cause, "write `'`, `\"` or `--`"));
            }
            _ if is_space(first) => (Class::Space, span(rest, is_space)),
            _ if is_word(first) => (Class::Word, span(rest, is_word)),
            _ => (Class::Symbol, first.len_utf8()),
        };
        let text;
        (text, rest) = rest.split_at(length);
        tokens.push(Token { class, text, line });
        match text {
            "[" => brackets += 1,
            "]" => brackets = brackets.saturating_sub(1),
            _ => {}
        }
        let breaks = text.matches('\n').count();
        line += breaks;
        line_is_blank = class == Class::Space && (line_is_blank || breaks > 0);
    }
    Ok(tokens)
}

/// So that the colon of `array[low:high]` begins no parameter.
fn ends_operand(token: &Token<'_>) -> bool {
    [Class::Word, Class::Parameter, Class::Quoted].contains(&token.class)
        || token.is_among(&[")", "]"])
}

fn parameter(text: &str) -> usize {
    let name = 1 + span(&text[1..], is_word);
    match text[name..].strip_prefix('.') {
        Some(field) if field.starts_with(begins_name) => name + 1 + span(field, is_word),
        _ => name,
    }
}

/// The length of the `E'...'` that `text` begins with, in which a backslash hides a quote.
fn escape_string(text: &str) -> Option<usize> {
    let mut place = 2;
    loop {
        match text.as_bytes().get(place..)? {
            [b'\\', ..] | [b'\'', b'\'', ..] => place += 2,
            [b'\'', ..] => return Some(place + 1),
            _ => place += 1,
        }
    }
}

/// The `$$` or `$tag$` that `text` begins with.
fn dollar_tag(text: &str) -> Option<&str> {
    let end = 1 + span(&text[1..], |c| c != '$' && is_word(c));
    let is_tag = text[end..].starts_with('$') && (end == 1 || text[1..].starts_with(begins_name));
    is_tag.then(|| &text[..=end])
}

fn span(text: &str, belongs: impl Fn(char) -> bool) -> usize {
    text.find(|c| !belongs(c)).unwrap_or(text.len())
}

/// Joining files, or pasting from a web page, leaves the two that have no width.
pub(crate) fn is_space(c: char) -> bool {
    c.is_whitespace() || c == '\u{feff}' || c == '\u{200b}'
}

fn begins_name(c: char) -> bool {
    c.is_alphabetic() || c == '_'
}

pub(crate) fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == '$'
}
