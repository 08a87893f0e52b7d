//! Splits SQL just far enough to tell parameters and annotations from text that looks like them.

use crate::{Error, Location};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    Space,
    /// A `--` comment with nothing before it on its line. Only these can be annotations.
    CommentLine,
    Comment,
    /// A string, or a quoted identifier.
    Quoted,
    Word,
    /// `:name`.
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
}

pub(crate) fn tokens<'a>(mut rest: &'a str, file: &Location) -> Result<Vec<Token<'a>>, Error> {
    let mut tokens = Vec::new();
    let (mut line, mut line_is_blank) = (1, true);
    while let Some(first) = rest.chars().next() {
        let closed_by = |opening: usize, closing: &str| match rest[opening..].find(closing) {
            Some(inside) => Ok(opening + inside + closing.len()),
            None => Err(file.at(line).error(
                format!("this `{}` is never closed", &rest[..opening]),
                format!("add the closing `{closing}`"),
            )),
        };
        let (class, length) = match first {
            '-' if rest.starts_with("--") && line_is_blank => {
                (Class::CommentLine, span(rest, |c| c != '\n'))
            }
            '-' if rest.starts_with("--") => (Class::Comment, span(rest, |c| c != '\n')),
            '/' if rest.starts_with("/*") => (Class::Comment, closed_by(2, "*/")?),
            // A doubled quote inside makes two tokens, which hide the same text.
            '\'' | '"' | '`' => (Class::Quoted, closed_by(1, &rest[..1])?),
            '[' => (Class::Quoted, closed_by(1, "]")?),
            ':' if rest.starts_with("::") => (Class::Symbol, 2),
            ':' if rest[1..].starts_with(is_word) => {
                (Class::Parameter, 1 + span(&rest[1..], is_word))
            }
            _ if first.is_whitespace() => (Class::Space, span(rest, char::is_whitespace)),
            _ if first != '$' && is_word(first) => (Class::Word, span(rest, is_word)),
            _ => (Class::Symbol, first.len_utf8()),
        };
        let text;
        (text, rest) = rest.split_at(length);
        tokens.push(Token { class, text, line });
        let breaks = text.matches('\n').count();
        line += breaks;
        line_is_blank = class == Class::Space && (line_is_blank || breaks > 0);
    }
    Ok(tokens)
}

fn span(text: &str, belongs: impl Fn(char) -> bool) -> usize {
    text.find(|c| !belongs(c)).unwrap_or(text.len())
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == '$'
}
