//! The SQL of one procedure, cut at its parameters.

use casemate_wire::database::Field;
use serde::{Deserialize, Serialize};

use crate::lexer::{Class, Token};
use crate::{Error, Location};

const READS: [&str; 2] = ["SELECT", "VALUES"];
const WRITES: [&str; 4] = ["INSERT", "UPDATE", "DELETE", "REPLACE"];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Statement {
    /// The text around the parameters, without comments: one more piece than there are uses.
    pieces: Vec<String>,
    /// For each `:name` in turn, its place among the signature's parameters.
    pub uses: Vec<usize>,
    pub writes: bool,
}

impl Statement {
    /// The SQL, with each parameter spelt as `placeholder` says, given its place in the signature.
    pub fn render(&self, placeholder: impl Fn(usize) -> String) -> String {
        let mut sql = self.pieces[0].clone();
        for (&parameter, piece) in self.uses.iter().zip(&self.pieces[1..]) {
            sql += &placeholder(parameter);
            sql += piece;
        }
        sql
    }

    /// `at` is the procedure's name line, and `tokens` are all that follow its annotations.
    pub(crate) fn parse(
        tokens: &[Token<'_>],
        parameters: &[Field],
        at: &Location,
    ) -> Result<Self, Error> {
        let tokens = only_statement(tokens, at)?;
        let writes = writes(&outside_parentheses(tokens, at)?, &at.at(tokens[0].line))?;
        let (mut pieces, mut piece, mut uses) = (Vec::new(), String::new(), Vec::new());
        for token in tokens {
            match (token.class, token.text) {
                (Class::Parameter, text) => {
                    uses.push(place(&text[1..], parameters, &at.at(token.line))?);
                    pieces.push(std::mem::take(&mut piece));
                }
                // The engine would take these for parameters too, and give them others' values.
                (Class::Symbol, sign @ ("?" | "$" | "@" | "#")) => {
                    let cause = format!("`{sign}` does not mark a parameter here");
                    let help = "write `:name`, and declare it in `-- params:`";
                    return Err(at.at(token.line).error(cause, help));
                }
                (Class::Comment | Class::CommentLine, _) => piece.push(' '),
                (_, text) => piece += text,
            }
        }
        pieces.push(piece);
        Ok(Self {
            pieces,
            uses,
            writes,
        })
    }
}

/// From the first word to the last, without the semicolon.
fn only_statement<'t, 'a>(
    tokens: &'t [Token<'a>],
    at: &Location,
) -> Result<&'t [Token<'a>], Error> {
    let end = tokens.iter().position(|token| token.text == ";");
    let (tokens, after) = tokens.split_at(end.unwrap_or(tokens.len()));
    if let Some(second) = after.iter().find(|t| t.is_sql() && t.text != ";") {
        return Err(at.at(second.line).error(
            "a procedure has one statement, and this is a second",
            "give it a `-- name:` line of its own",
        ));
    }
    let first = tokens.iter().position(Token::is_sql);
    match first.zip(tokens.iter().rposition(Token::is_sql)) {
        Some((first, last)) => Ok(&tokens[first..=last]),
        None => Err(at.error(
            "this procedure has no statement",
            "write one under its annotations",
        )),
    }
}

fn outside_parentheses<'a>(tokens: &[Token<'a>], at: &Location) -> Result<Vec<&'a str>, Error> {
    let unmatched = |token: &Token<'_>| {
        let cause = format!("this `{}` has no partner", token.text);
        at.at(token.line).error(cause, "balance the parentheses")
    };
    let (mut open, mut outside) = (Vec::new(), Vec::new());
    for token in tokens.iter().filter(|token| token.is_sql()) {
        match token.text {
            "(" => open.push(token),
            ")" => drop(open.pop().ok_or_else(|| unmatched(token))?),
            text if open.is_empty() => outside.push(text),
            _ => {}
        }
    }
    open.pop().map_or(Ok(outside), |last| Err(unmatched(last)))
}

/// Any other statement, such as `BEGIN` or `PRAGMA`, would change a connection that services share.
fn writes(words: &[&str], at: &Location) -> Result<bool, Error> {
    let is_among = |verbs: &[&str], word: &str| verbs.iter().any(|v| v.eq_ignore_ascii_case(word));
    let has_with = words.first().is_some_and(|word| is_among(&["WITH"], word));
    for word in words.iter().take(if has_with { words.len() } else { 1 }) {
        if is_among(&READS, word) || is_among(&WRITES, word) {
            return Ok(is_among(&WRITES, word));
        }
    }
    Err(at.error(
        "this is not a SELECT, INSERT, UPDATE or DELETE",
        "check its spelling; a change to the schema belongs in a migration",
    ))
}

fn place(name: &str, parameters: &[Field], at: &Location) -> Result<usize, Error> {
    refuse_reserved(name, at)?;
    let place = parameters.iter().position(|field| field.name == name);
    place.ok_or_else(|| {
        at.error(
            format!("parameter `:{name}` is not declared"),
            format!("add it with its type, like `-- params: {name} i64`"),
        )
    })
}

pub(crate) fn refuse_reserved(name: &str, at: &Location) -> Result<(), Error> {
    if name.starts_with("current_") {
        let cause = format!("`{name}` begins with `current_`, which is reserved for the proxy");
        return Err(at.error(cause, "rename the parameter"));
    }
    Ok(())
}
