//! Refuses a template whose syntax tree would be too deep for the stack. The engine's parser limits
//! only some kinds of nesting, and not chains such as `a + a + …` or `elif`, so this counts tokens
//! before it runs.

use minijinja::machinery::{Token, tokenize};

use crate::Error;

/// Tags that are open at once. Each `elif` counts as one.
const MAX_TAGS: usize = 100;
/// Words and signs in one expression. The items of a list, a map or a call count separately.
const MAX_TOKENS: usize = 250;
/// What a pair of brackets counts as: the parser goes through every precedence for each.
const BRACKETS: usize = 16;

pub(crate) fn check(name: &str, source: &str) -> Result<(), Error> {
    let (mut tags, mut expression) = (Tags::default(), Expression::default());
    let mut is_keyword = false;
    // The parser stops at the same bad token, and reports it.
    for (token, span) in tokenize(source, false, Default::default()).map_while(Result::ok) {
        tags.take(&token, is_keyword);
        is_keyword = matches!(token, Token::BlockStart);
        expression.take(&token);
        let error = if tags.depth > MAX_TAGS {
            Error::new(format!("tags and `elif`s nest more than {MAX_TAGS} deep"))
                .help("look the value up in a map, or move a part into a macro")
        } else if expression.depth() > MAX_TOKENS {
            Error::new("an expression is too long, or its brackets nest too deeply")
                .help("break it up with `set`")
        } else {
            continue;
        };
        return Err(error.at(name, Some(span.start_line.into())));
    }
    Ok(())
}

#[derive(Default)]
struct Tags {
    depth: usize,
    /// The depth outside each open tag.
    open: Vec<usize>,
    /// The tag in hand is a `set` with no `=` so far, and so may have a body.
    may_capture: bool,
    brackets: usize,
}

impl Tags {
    fn take(&mut self, token: &Token<'_>, is_keyword: bool) {
        match token {
            Token::Ident(keyword) if is_keyword => match *keyword {
                "autoescape" | "block" | "call" | "filter" | "for" | "if" | "macro" | "with" => {
                    self.enter();
                }
                "set" => (self.may_capture, self.brackets) = (true, 0),
                "elif" => self.depth += 1,
                end if end.starts_with("end") => self.depth = self.open.pop().unwrap_or(0),
                _ => {}
            },
            Token::ParenOpen => self.brackets += 1,
            Token::ParenClose => self.brackets = self.brackets.saturating_sub(1),
            Token::Assign if self.brackets == 0 => self.may_capture = false,
            Token::BlockEnd if std::mem::take(&mut self.may_capture) => self.enter(),
            _ => {}
        }
    }

    fn enter(&mut self) {
        self.open.push(self.depth);
        self.depth += 1;
    }
}

/// An upper bound on the depth of the expression in hand: each token may add a level.
#[derive(Default)]
struct Expression {
    outer: Vec<Level>,
    inner: Level,
}

/// What is between one pair of brackets.
#[derive(Default)]
struct Level {
    /// The deepest of the items before the last comma.
    earlier: usize,
    /// Since that comma: the tokens at this level, and the deepest brackets.
    tokens: usize,
    brackets: usize,
}

impl Level {
    fn depth(&self) -> usize {
        self.earlier.max(self.tokens + self.brackets)
    }
}

impl Expression {
    fn take(&mut self, token: &Token<'_>) {
        match token {
            Token::VariableStart | Token::BlockStart => *self = Self::default(),
            Token::ParenOpen | Token::BracketOpen | Token::BraceOpen => {
                self.inner.tokens += 1;
                self.outer.push(std::mem::take(&mut self.inner));
            }
            Token::ParenClose | Token::BracketClose | Token::BraceClose => {
                let closed = self.inner.depth() + BRACKETS;
                self.inner = self.outer.pop().unwrap_or_default();
                self.inner.brackets = self.inner.brackets.max(closed);
            }
            Token::Comma => {
                self.inner = Level {
                    earlier: self.inner.depth(),
                    ..Level::default()
                };
            }
            Token::TemplateData(_) | Token::VariableEnd | Token::BlockEnd => {}
            _ => self.inner.tokens += 1,
        }
    }

    fn depth(&self) -> usize {
        let outer = self.outer.iter().map(|level| level.tokens + BRACKETS);
        outer.sum::<usize>() + self.inner.depth()
    }
}
