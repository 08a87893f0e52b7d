//! The procedures of all the files in a directory, with their overrides.
//!
//! Every engine's files are read whichever is asked for, so that one build of a service suits all.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use casemate_wire::database::{Engine, Shape};

use crate::dialect::Signs;
use crate::files::{self, SqlFile};
use crate::header::Known;
use crate::{Error, Location, Procedure, draft, procedure};

struct Entry<'a> {
    procedure: Procedure,
    signs: Signs,
    file: &'a SqlFile,
}

/// The procedures that `engine` runs, in order of file and line. An override has the place of what
/// it replaces, and one that stands alone comes last.
pub fn read_procedures(dir: &Path, engine: Engine) -> Result<Vec<Procedure>, Error> {
    read(dir, Some(engine))
}

/// Each procedure that any engine has, once. Only its SQL can differ between engines.
pub fn read_for_any_engine(dir: &Path) -> Result<Vec<Procedure>, Error> {
    read(dir, None)
}

fn read(dir: &Path, engine: Option<Engine>) -> Result<Vec<Procedure>, Error> {
    let files = files::classified(dir)?;
    let entries = entries(&files)?;
    check_names(&entries, &files)?;
    check_types(&entries)?;

    let mut chosen: Vec<Entry<'_>> = Vec::new();
    let mut places = HashMap::new();
    for entry in entries {
        entry.signs.check(entry.file.engine)?;
        if engine.zip(entry.file.engine).is_some_and(|(a, b)| a != b) {
            continue;
        }
        let name = entry.procedure.signature.name.clone();
        match *places.entry(name).or_insert(chosen.len()) {
            place if place == chosen.len() => chosen.push(entry),
            place if engine.is_some() => chosen[place] = entry,
            _ => {}
        }
    }
    let checked = |entry: Entry<'_>| entry.signs.check(engine).map(|()| entry.procedure);
    chosen.into_iter().map(checked).collect()
}

/// Plain files come first, so an override can use their records and rows.
fn entries(files: &[SqlFile]) -> Result<Vec<Entry<'_>>, Error> {
    let mut entries = Vec::new();
    let mut read_files = |engine, known: &mut Known| {
        for file in files.iter().filter(|file| file.engine == engine) {
            let text = files::read(&file.path)?;
            for draft in draft::drafts(&text, &Location::of(&file.path))? {
                let (procedure, signs) = procedure::finish(&draft, known)?;
                entries.push(Entry {
                    procedure,
                    signs,
                    file,
                });
            }
        }
        Ok(())
    };
    let mut plain = Known::default();
    read_files(None, &mut plain)?;
    for engine in Engine::ALL {
        read_files(Some(engine), &mut plain.clone())?;
    }
    Ok(entries)
}

/// A name comes twice only for different engines, and then means the same to a service.
fn check_names(entries: &[Entry<'_>], files: &[SqlFile]) -> Result<(), Error> {
    let mut by_name: HashMap<&str, Vec<&Entry<'_>>> = HashMap::new();
    for entry in entries {
        let Entry {
            procedure, file, ..
        } = entry;
        let (name, at) = (&procedure.signature.name, &procedure.location);
        let earlier = by_name.entry(name).or_default();
        for other in earlier.iter() {
            let is_elsewhere = other.file.engine.is_none() && other.file.stem != file.stem;
            if other.file.engine == file.engine || is_elsewhere {
                let there = &other.procedure.location;
                let cause = format!("`{name}` is already declared at {there}");
                let help = match file.engine.filter(|_| is_elsewhere) {
                    Some(engine) => format!(
                        "rename one of them, or override it in `{}.{}.sql`",
                        other.file.stem,
                        engine.name()
                    ),
                    None => "rename one of them".to_owned(),
                };
                return Err(at.error(cause, help));
            }
            check_override(procedure, &other.procedure)?;
        }
        // Otherwise a slip in the name would leave the plain procedure in force.
        let is_plain = |other: &&SqlFile| other.engine.is_none() && other.stem == file.stem;
        if file.engine.is_some()
            && earlier.iter().all(|other| other.file.engine.is_some())
            && let Some(plain) = files.iter().find(is_plain)
        {
            return Err(at.error(
                format!("`{}` has no `{name}` to override", files::name(&plain.path)),
                "correct the name; a procedure for one engine only goes in a file of another name",
            ));
        }
        earlier.push(entry);
    }
    Ok(())
}

fn check_override(new: &Procedure, old: &Procedure) -> Result<(), Error> {
    let (ours, theirs) = (&new.signature, &old.signature);
    let same = "give both the same annotations";
    let (difference, help) = if ours.cardinality != theirs.cardinality {
        (format!("is `{}`", theirs.cardinality), same)
    } else if ours.parameters != theirs.parameters || new.records != old.records {
        ("has other parameters, records or sort orders".into(), same)
    } else if ours.columns != theirs.columns || new.row != old.row {
        ("has another `-- returns:` or `-- row:`".into(), same)
    } else if ours.writes != theirs.writes {
        let what = if theirs.writes {
            "writes"
        } else {
            "only reads"
        };
        (what.into(), "add `-- writes: true` to the one that reads")
    } else if BTreeSet::from_iter(&new.claims) != BTreeSet::from_iter(&old.claims) {
        let help = "use the same `:current_` names in both, so that both protect the same rows";
        ("uses other claims of the identity".into(), help)
    } else if new.is_identity_optional != old.is_identity_optional {
        ("has another `-- identity:`".into(), same)
    } else {
        return Ok(());
    };
    let cause = format!("`{}` {difference} at {}", ours.name, old.location);
    Err(new.location.error(cause, help))
}

/// A row or record of one name is one Rust type.
fn check_types(entries: &[Entry<'_>]) -> Result<(), Error> {
    let mut first = HashMap::new();
    for Entry { procedure, .. } in entries {
        let (signature, at) = (&procedure.signature, &procedure.location);
        let lists = signature.parameters.iter().filter_map(|p| match &p.shape {
            Shape::Records(fields) => Some(fields),
            _ => None,
        });
        let records = procedure.records.iter().zip(lists);
        let records = records.map(|record| (record, ["record", "fields", "record"]));
        let row = procedure.row.iter().zip([&signature.columns]);
        let row = row.map(|row| (row, ["row", "columns", "returns"]));
        for ((name, fields), [what, parts, key]) in row.chain(records) {
            let (others, there) = *first.entry((what, name)).or_insert((fields, at));
            if others != fields {
                return Err(at.error(
                    format!("{what} `{name}` has other {parts} at {there}"),
                    format!("give both the same `-- {key}:`, or name the {what}s differently"),
                ));
            }
        }
    }
    Ok(())
}
