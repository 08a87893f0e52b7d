//! Reads a site's SQL files: annotated procedures, and migrations.
//!
//! The `procedures!` macro uses it for signatures, and the command line for what it sends to the
//! jailed proxy, which sees no files. It trusts the files to be the site owner's, but not to be
//! right. It holds no SQL engine or grammar: whether a statement is valid is the proxy's to say.
//!
//! - `model`: a procedure as the macro and the proxy get it.
//! - `files`: which files count, for which engine, and their text.
//! - `lexer`: tells SQL from its strings, comments and parameters.
//! - `annotation`: tells a `-- key: value` line from prose.
//! - `declaration`: the names and types in an annotation's value.
//! - `draft`: cuts a file into procedures and statements.
//! - `header`: a procedure's parameters, records, sort orders and columns.
//! - `statement`: whether a statement reads, locks or writes.
//! - `outline`: what its clauses show of the rows that it reaches.
//! - `scope`: what each `:name` stands for.
//! - `step`: one statement with its annotations.
//! - `merge`: the key of a merged look-up.
//! - `procedure`: puts those together, and checks them against each other.
//! - `dialect`: signs that only some engines may be sent.
//! - `directory`: all the files, with their overrides.
//! - `claims`: a procedure against the site's identity settings.
//! - `compatibility`: a procedure against what a service was built with.
//! - `migration`: versions from file names.
//! - `error`: a cause, a place and a fix.

#![forbid(unsafe_code)]

mod annotation;
mod claims;
mod compatibility;
mod declaration;
mod dialect;
mod directory;
mod draft;
mod error;
mod files;
mod header;
mod lexer;
mod merge;
mod migration;
mod model;
mod outline;
mod procedure;
mod scope;
mod statement;
mod step;
#[cfg(test)]
mod tests;

pub use claims::check_claims;
pub use compatibility::check_compatible;
pub use directory::{read_for_any_engine, read_procedures};
pub use error::{Error, Location};
pub use files::sql_files;
pub use migration::{Migration, read_migrations};
pub use model::{Gives, Merge, Outline, Part, Procedure, Source, Step};
