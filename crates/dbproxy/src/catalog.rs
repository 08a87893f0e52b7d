//! The procedures, each checked against the schema before any service can call it.

use std::collections::HashMap;
use std::rc::Rc;

use casemate_procedures::Procedure;
use casemate_wire::database::Field;

use crate::proxy::StartError;
use crate::sqlite::{Connection, Texts, said, start_error};
use crate::turns::Lane;
use crate::{Grant, shape};

pub(crate) struct Catalog {
    pub(crate) database: String,
    entries: HashMap<String, Rc<Entry>>,
}

pub(crate) struct Entry {
    /// Its number in the catalog.
    pub(crate) number: usize,
    /// As a grant spells it: `main.hash_of`.
    pub(crate) name: String,
    pub(crate) procedure: Procedure,
    pub(crate) lane: Lane,
    /// For each declared column, its place among the statement's.
    pub(crate) columns: Vec<usize>,
    pub(crate) texts: Texts,
}

impl Catalog {
    pub(crate) async fn prepare(
        database: &str,
        procedures: &[Procedure],
        connection: &mut Connection,
    ) -> Result<Self, StartError> {
        let mut entries = HashMap::new();
        for (number, procedure) in procedures.iter().enumerate() {
            let name = format!("{database}.{}", procedure.signature.name);
            let entry = Entry::prepare(number, name, procedure, connection).await?;
            entries.insert(procedure.signature.name.clone(), Rc::new(entry));
        }
        let database = database.to_owned();
        Ok(Self { database, entries })
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Rc<Entry>> {
        self.entries.get(name)
    }

    /// For each entry, by its number, whether `grant` has it.
    pub(crate) fn granted(&self, grant: &Grant) -> Vec<bool> {
        let mut granted = vec![false; self.entries.len()];
        for entry in grant.procedures.iter().filter_map(|name| self.get(name)) {
            granted[entry.number] = true;
        }
        granted
    }
}

impl Entry {
    async fn prepare(
        number: usize,
        name: String,
        procedure: &Procedure,
        connection: &mut Connection,
    ) -> Result<Self, StartError> {
        let at = &procedure.location;
        let texts = Texts::new(procedure);
        let found = connection.columns(&texts).await.map_err(|error| {
            let help = "correct the statement, or add the migration that it needs";
            start_error(
                &error,
                at.error(format!("cannot prepare `{name}`: {}", said(&error)), help),
            )
        })?;
        let place = |column: &Field| {
            place_of(&column.name, &found).map_err(|how_many| {
                let cause = format!("`{name}` returns {how_many} column `{}`", column.name);
                let help = format!(
                    "correct `-- returns:`, or rename with `AS`; the statement gives ({})",
                    found.join(", ")
                );
                at.error(cause, help)
            })
        };
        let columns = procedure.signature.columns.iter().map(place);
        let columns: Vec<_> = columns.collect::<Result<_, _>>()?;
        let (texts, columns) = match texts.pinned(procedure) {
            Some(pinned) if connection.columns(&pinned).await.is_ok() => {
                (pinned, (0..columns.len()).collect())
            }
            _ => (texts, columns),
        };
        check_merge(procedure, connection).await.map_err(|reason| {
            let cause = format!("calls to `{name}` cannot merge: {reason}");
            at.error(cause, "change the statement, or remove `-- merge:`")
        })?;
        Ok(Self {
            number,
            name,
            procedure: procedure.clone(),
            lane: match procedure.statement.writes {
                true => Lane::Write,
                false => Lane::Read,
            },
            columns,
            texts,
        })
    }
}

fn place_of(name: &str, columns: &[String]) -> Result<usize, &'static str> {
    let mut places = (0..columns.len()).filter(|&place| columns[place].eq_ignore_ascii_case(name));
    match (places.next(), places.next()) {
        (Some(place), None) => Ok(place),
        (None, _) => Err("no"),
        (Some(_), Some(_)) => Err("more than one"),
    }
}

async fn check_merge(procedure: &Procedure, connection: &mut Connection) -> Result<(), String> {
    let Some(merge) = procedure.merge else {
        return Ok(());
    };
    shape::check(procedure, merge)?;
    // Only the engine knows which functions aggregate, and over which query: one in a subquery can
    // belong to the outer one. Without GROUP BY, an aggregate is what makes a row out of none.
    match connection.has_row_for_no_keys(procedure).await? {
        true => Err("it has an aggregate".to_owned()),
        false => Ok(()),
    }
}
