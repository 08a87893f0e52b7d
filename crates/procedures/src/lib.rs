//! Reads a site's SQL files: annotated procedures, and migrations.
//!
//! The `procedures!` macro uses it for signatures, and the command line for what it sends to the
//! jailed proxy, which sees no files. It trusts the files to be the site owner's, but not to be
//! right. It holds no SQL engine or grammar: whether a statement is valid is the proxy's to say.
//!
//! - `files`: which files count, and their text.
//! - `lexer`: tells SQL from its strings, comments and parameters.
//! - `annotation`: one `-- key: value` line.
//! - `statement`: the SQL under the annotations.
//! - `procedure`: puts those together, and checks them against each other.
//! - `migration`: versions from file names.
//! - `error`: a cause, a place and a fix.

#![forbid(unsafe_code)]

mod annotation;
mod error;
mod files;
mod lexer;
mod migration;
mod procedure;
mod statement;
#[cfg(test)]
mod tests;

pub use error::{Error, Location};
pub use files::sql_files;
pub use migration::{Migration, read_migrations};
pub use procedure::{Merge, Procedure, read_procedures};
pub use statement::Statement;
