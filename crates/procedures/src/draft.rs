//! Cuts a file into procedures and statements, each with its annotations.

use crate::annotation::{self, Annotation, Annotations, Comment, Key};
use crate::lexer::{self, Class, Token};
use crate::{Error, Location};

/// The most statements in one procedure.
const MAX_STEPS: usize = 256;

/// All from one `-- name:` line to the next.
pub(crate) struct Draft<'a> {
    pub(crate) name: &'a str,
    pub(crate) at: Location,
    pub(crate) header: Annotations<'a>,
    /// There is at least one.
    pub(crate) statements: Vec<Statement<'a>>,
}

pub(crate) struct Statement<'a> {
    pub(crate) annotations: Annotations<'a>,
    /// From its first word to its last, without the semicolon.
    pub(crate) tokens: Vec<Token<'a>>,
    pub(crate) at: Location,
}

pub(crate) fn drafts<'a>(text: &'a str, file: &Location) -> Result<Vec<Draft<'a>>, Error> {
    let mut cutter = Cutter::default();
    for token in lexer::tokens(text, file)? {
        if let Class::CommentLine | Class::Comment = token.class {
            let has_own_line = token.class == Class::CommentLine;
            match annotation::recognise(token.text, has_own_line, file.at(token.line))? {
                Comment::Annotation(annotation) => cutter.annotate(annotation)?,
                Comment::Doubtful(error) => cutter.doubt(error),
                Comment::Prose if annotation::resembles_name_line(token.text, has_own_line) => {
                    cutter.doubt_name(&file.at(token.line));
                }
                Comment::Prose => {}
            }
        }
        cutter.add(token, file)?;
    }
    cutter.end_procedure()?;
    Ok(cutter.drafts)
}

#[derive(Default)]
struct Cutter<'a> {
    drafts: Vec<Draft<'a>>,
    /// The statement that has begun and not ended.
    open: Option<Statement<'a>>,
    /// For the next statement.
    waiting: Annotations<'a>,
    /// What is wrong if this procedure has another statement.
    doubt: Option<Error>,
}

impl<'a> Cutter<'a> {
    fn annotate(&mut self, annotation: Annotation<'a>) -> Result<(), Error> {
        let (key, at) = (annotation.key, &annotation.at);
        if key == Key::Name {
            self.end_procedure()?;
            self.drafts.push(Draft {
                name: annotation.value,
                at: annotation.at,
                header: Annotations::default(),
                statements: Vec::new(),
            });
            return Ok(());
        }
        let Some(draft) = self.drafts.last_mut() else {
            let help = "put it between a `-- name:` line and its statement";
            return Err(at.error("this annotation belongs to no procedure", help));
        };
        let spelling = key.spelling();
        match (key.is_for_step(), self.open.is_some()) {
            (true, false) => self.waiting.0.push(annotation),
            (false, false) if draft.statements.is_empty() => draft.header.0.push(annotation),
            (true, true) => {
                return Err(at.error(
                    format!("the statement before this `-- {spelling}:` has no semicolon"),
                    "end that statement with `;`, or move this line above it",
                ));
            }
            (false, _) => {
                return Err(at.error(
                    format!("`-- {spelling}:` comes after its procedure's first statement"),
                    "move it up, or begin a new procedure with a `-- name:` line above it",
                ));
            }
        }
        Ok(())
    }

    fn doubt(&mut self, error: Error) {
        if self.open.is_none() {
            self.doubt.get_or_insert(error);
        }
    }

    /// The next statement would join the procedure above, and run under its grants.
    fn doubt_name(&mut self, at: &Location) {
        if (self.drafts.last()).is_some_and(|draft| !draft.statements.is_empty()) {
            self.doubt(at.error(
                "this is not a `-- name:` line, so the next statement would join the procedure above",
                "write it like `-- name: delete_all :count`; if it is only a comment, reword it",
            ));
        }
    }

    fn add(&mut self, token: Token<'a>, file: &Location) -> Result<(), Error> {
        match &mut self.open {
            _ if token.text == ";" => self.end_statement(),
            Some(statement) => statement.tokens.push(token),
            None if token.is_sql() => self.begin_statement(token, file.at(token.line))?,
            None => {}
        }
        Ok(())
    }

    fn begin_statement(&mut self, first: Token<'a>, at: Location) -> Result<(), Error> {
        let Some(draft) = self.drafts.last() else {
            let help = "put a line like `-- name: find_user :opt` above it";
            return Err(at.error("this statement has no name", help));
        };
        if draft.statements.len() == MAX_STEPS {
            let cause = format!("the procedure has more than {MAX_STEPS} statements");
            return Err(at.error(cause, "split it, or repeat a statement with `-- each:`"));
        }
        self.open = Some(Statement {
            annotations: std::mem::take(&mut self.waiting),
            tokens: vec![first],
            at,
        });
        self.doubt.take().map_or(Ok(()), Err)
    }

    fn end_statement(&mut self) {
        if let Some((mut statement, draft)) = self.open.take().zip(self.drafts.last_mut()) {
            while statement.tokens.pop_if(|last| !last.is_sql()).is_some() {}
            draft.statements.push(statement);
        }
    }

    fn end_procedure(&mut self) -> Result<(), Error> {
        self.end_statement();
        self.doubt = None;
        match (self.drafts.last(), self.waiting.0.first()) {
            (Some(draft), _) if draft.statements.is_empty() => {
                let help = "write one under its annotations";
                Err(draft.at.error("this procedure has no statement", help))
            }
            (_, Some(Annotation { key, at, .. })) => Err(at.error(
                format!("no statement follows this `-- {}:`", key.spelling()),
                "move it above the statement that it is for",
            )),
            _ => Ok(()),
        }
    }
}
