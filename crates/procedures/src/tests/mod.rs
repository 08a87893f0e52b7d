mod compatibility;
mod files;
mod language;
mod mistakes;
mod outline;
mod properties;

use std::fs;

use casemate_wire::database::Engine;
use tempfile::TempDir;

use crate::{Error, Part, Procedure, Step, read_procedures};

const LOOKUP: &str = "\
-- Look-ups. See https://example.com.

-- name: hash_of :opt
-- Note: the hot path.
-- params: id i64,
-- params: note text?
-- returns: x i64, y bytes
-- row: Hash
-- merge: id = x
SELECT x, y FROM tab -- why: because
WHERE x IN (:id) AND (:note IS NULL OR z = :note);
";

const INVOICE: &str = "\
-- name: create :one
-- params: customer i64, lines Line[]
-- record: Line = sku text,
-- record: Line = quantity i32, price decimal?
-- returns: id i64
-- let: id i64
INSERT INTO invoices VALUES (:current_user, :customer) RETURNING id;
-- each: lines
INSERT INTO lines VALUES (:id, :lines.price, :lines.sku);
-- expect: one
UPDATE customers SET n = n + 1 WHERE id = :customer AND org = :current_org;
SELECT :id AS id;
";

const SEARCH: &str = "\
-- name: search :many
-- params: ids i64[], most i64
-- returns: id i64
-- identity: optional
-- order: newest = created DESC, id DESC -- The default.
-- order: title = lower(title)
SELECT id FROM notes WHERE id IN (:ids) AND owner = :current_user
ORDER BY :order LIMIT :most;
";

fn directory(files: &[(&str, &str)]) -> TempDir {
    let dir = TempDir::new().unwrap();
    for (name, text) in files {
        fs::write(dir.path().join(name), text).unwrap();
    }
    dir
}

fn parse_for(engine: Engine, text: &str) -> Result<Vec<Procedure>, Error> {
    read_procedures(directory(&[("a.sql", text)]).path(), engine)
}

fn parse(text: &str) -> Result<Vec<Procedure>, Error> {
    parse_for(Engine::Sqlite, text)
}

fn only(text: &str) -> Procedure {
    let [procedure] = parse_for(Engine::Postgres, text)
        .unwrap()
        .try_into()
        .unwrap();
    procedure
}

fn sql(step: &Step) -> String {
    let spelt = |part: &Part| match part {
        Part::Sql(text) => text.clone(),
        Part::Value(source) => format!("<{source:?}>"),
        Part::In {
            parameter,
            is_negated: false,
        } => format!("<in {parameter}>"),
        Part::In { parameter, .. } => format!("<not in {parameter}>"),
        Part::Order => "<order>".to_owned(),
        Part::Filter(parameter) => format!("<if {parameter}>"),
        Part::FilterEnd => "<end>".to_owned(),
    };
    step.parts.iter().map(spelt).collect()
}
