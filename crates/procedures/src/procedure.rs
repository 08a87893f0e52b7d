//! Files become procedures, whose annotations agree with their statements and with each other.

use std::path::Path;

use casemate_wire::database::{Cardinality, Field, Kind, Signature};
use serde::{Deserialize, Serialize};

use crate::annotation::{self, Key};
use crate::lexer::{self, Class, Token};
use crate::{Error, Location, Statement, files, statement};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Procedure {
    pub signature: Signature,
    /// The name of a row type that it may share with others.
    pub row: Option<String>,
    pub merge: Option<Merge>,
    pub statement: Statement,
    /// Its `-- name:` line.
    pub location: Location,
}

/// The key of a look-up whose calls may run as one statement, by places in the signature.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Merge {
    pub parameter: usize,
    pub column: usize,
}

/// The procedures of every SQL file in `dir`, in order of file and line.
pub fn read_procedures(dir: &Path) -> Result<Vec<Procedure>, Error> {
    let mut procedures = Vec::new();
    for path in files::sql_files(dir)? {
        let text = files::read(&path)?;
        for draft in drafts(&text, &Location::of(&path))? {
            let procedure = draft.finish()?;
            for earlier in &procedures {
                refuse_clash(&procedure, earlier)?;
            }
            procedures.push(procedure);
        }
    }
    Ok(procedures)
}

/// All from one `-- name:` line to the next.
struct Draft<'a> {
    name: &'a str,
    at: Location,
    annotations: Vec<(Key, &'a str, Location)>,
    sql: Vec<Token<'a>>,
}

fn drafts<'a>(text: &'a str, file: &Location) -> Result<Vec<Draft<'a>>, Error> {
    let mut drafts: Vec<Draft<'a>> = Vec::new();
    for token in lexer::tokens(text, file)? {
        let in_header = drafts.last().is_some_and(|draft| draft.sql.is_empty());
        let at = || file.at(token.line);
        let annotation = match token.class {
            Class::CommentLine => annotation::recognise(token.text, in_header, &at())?,
            _ => None,
        };
        match (annotation, drafts.last_mut()) {
            (Some((Key::Name, name)), _) => drafts.push(Draft {
                name,
                at: at(),
                annotations: Vec::new(),
                sql: Vec::new(),
            }),
            (Some((key, value)), Some(draft)) if in_header => {
                draft.annotations.push((key, value, at()));
            }
            (Some(_), _) => {
                let help = "put it between a `-- name:` line and its statement";
                return Err(at().error("this annotation belongs to no procedure", help));
            }
            (None, Some(draft)) if token.is_sql() || !in_header => draft.sql.push(token),
            (None, None) if token.is_sql() => {
                let help = "put a line like `-- name: find_user :opt` above it";
                return Err(at().error("this statement has no name", help));
            }
            (None, _) => {}
        }
    }
    Ok(drafts)
}

impl Draft<'_> {
    fn finish(self) -> Result<Procedure, Error> {
        let (name, cardinality) = annotation::name(self.name, &self.at)?;
        let (mut parameters, mut columns) = (Vec::new(), Vec::new());
        for (value, at) in self.all(Key::Params) {
            annotation::fields(value, &mut parameters, at)?;
            for parameter in &parameters {
                statement::refuse_reserved(&parameter.name, at)?;
            }
        }
        for (value, at) in self.all(Key::Returns) {
            annotation::fields(value, &mut columns, at)?;
        }
        let signature = Signature {
            name,
            cardinality,
            parameters,
            columns,
        };
        let statement = Statement::parse(&self.sql, &signature.parameters, &self.at)?;
        let row = self.single(Key::Row)?;
        let row = row.map(|(value, at)| annotation::row(value, at));
        let merge = self.single(Key::Merge)?;
        let merge = merge.map(|(value, at)| merge_key(value, &signature, &statement, at));
        let procedure = Procedure {
            signature,
            row: row.transpose()?,
            merge: merge.transpose()?,
            statement,
            location: self.at,
        };
        refuse_unused(&procedure)?;
        check_result(&procedure)?;
        Ok(procedure)
    }

    fn all(&self, key: Key) -> impl Iterator<Item = (&str, &Location)> {
        let matching = self.annotations.iter().filter(move |found| found.0 == key);
        matching.map(|(_, value, at)| (*value, at))
    }

    fn single(&self, key: Key) -> Result<Option<(&str, &Location)>, Error> {
        match self.all(key).nth(1) {
            Some((_, at)) => Err(at.error("this annotation is given twice", "remove one")),
            None => Ok(self.all(key).next()),
        }
    }
}

/// The shape of the SELECT needs a grammar, so the proxy checks that.
fn merge_key(
    value: &str,
    signature: &Signature,
    statement: &Statement,
    at: &Location,
) -> Result<Merge, Error> {
    let find = |fields: &[Field], name: &str, list: &str| {
        let place = fields.iter().position(|field| field.name == name);
        place.ok_or_else(|| {
            let cause = format!("`{name}` is not in `-- {list}:`");
            at.error(cause, "write `-- merge: PARAMETER = COLUMN`")
        })
    };
    let (key_name, column_name) = annotation::merge(value, at)?;
    let parameter = find(&signature.parameters, key_name, "params")?;
    let column = find(&signature.columns, column_name, "returns")?;
    let key = signature.parameters[parameter].ty;
    let uses = statement.uses.iter().filter(|&&used| used == parameter);
    // Text is left out because a collation can match a key to a value that differs from it.
    let need = if key.nullable || !matches!(key.kind, Kind::I64 | Kind::Bytes) {
        format!("a key of `i64` or `bytes`, and `{key_name}` is `{key}`")
    } else if signature.columns[column].ty.kind != key.kind {
        format!("`{column_name}` to be `{key}`, like its key")
    } else if statement.writes {
        "a SELECT".to_owned()
    } else if uses.count() > 1 {
        format!("`:{key_name}` to be used only once")
    } else {
        return Ok(Merge { parameter, column });
    };
    let cause = format!("`merge` needs {need}");
    Err(at.error(cause, "change that, or remove `-- merge:`"))
}

fn refuse_unused(procedure: &Procedure) -> Result<(), Error> {
    let mut parameters = procedure.signature.parameters.iter().enumerate();
    match parameters.find(|(place, _)| !procedure.statement.uses.contains(place)) {
        Some((_, Field { name, .. })) => Err(procedure.location.error(
            format!("parameter `{name}` is never used"),
            format!("write `:{name}` in the statement, or remove it from `-- params:`"),
        )),
        None => Ok(()),
    }
}

fn check_result(procedure: &Procedure) -> Result<(), Error> {
    let signature = &procedure.signature;
    let has_columns = !signature.columns.is_empty();
    let (cause, help) = match signature.cardinality {
        Cardinality::Count if has_columns || procedure.row.is_some() => (
            "returns no rows",
            "remove `-- returns:` and `-- row:`, or use `:one`, `:opt` or `:many`",
        ),
        Cardinality::Count if !procedure.statement.writes => (
            "gives the number of rows changed, and this one changes none",
            "to count rows, use `:one` with `SELECT count(*) AS total`",
        ),
        Cardinality::One | Cardinality::Opt | Cardinality::Many if !has_columns => (
            "must declare its columns",
            "add a line like `-- returns: id i64, note text?`, or use `:count`",
        ),
        _ => return Ok(()),
    };
    let cause = format!("a `{}` procedure {cause}", signature.cardinality);
    Err(procedure.location.error(cause, help))
}

fn refuse_clash(procedure: &Procedure, earlier: &Procedure) -> Result<(), Error> {
    let (name, there) = (&procedure.signature.name, &earlier.location);
    if *name == earlier.signature.name {
        let cause = format!("`{name}` is already declared at {there}");
        return Err(procedure.location.error(cause, "rename one of them"));
    }
    if let Some(row) = &procedure.row
        && procedure.row == earlier.row
        && procedure.signature.columns != earlier.signature.columns
    {
        return Err(procedure.location.error(
            format!("row `{row}` has other columns at {there}"),
            "give both the same `-- returns:`, or name the rows differently",
        ));
    }
    Ok(())
}
