//! The macros of the `casemate` crate.
//!
//! They run in the compiler, trust the SQL files of the crate being built, and put only names and
//! types into it: no SQL.
//!
//! - `input`: what is written between the parentheses.
//! - `module`: reads the files, and generates the module around the procedures.
//! - `function`: a procedure's function.
//! - `parameters`: how that takes its arguments, and lays them out.
//! - `items`: rows, records and sort orders.
//! - `types`: the Rust for a declared name or type.

#![forbid(unsafe_code)]

mod function;
mod input;
mod items;
mod module;
mod parameters;
mod types;

use std::path::PathBuf;

use proc_macro::TokenStream;

/// Turns a directory of annotated SQL files into a module of typed async functions.
///
/// With this in `db/procedures/hashes.sql`, beside the crate's `Cargo.toml`:
///
/// ```sql
/// -- name: hash_of :opt
/// -- params: id i64
/// -- returns: x i64, y bytes
/// SELECT x, y FROM tab WHERE x = :id;
/// ```
///
/// ```text
/// casemate::procedures!(mod db = "db/procedures");
///
/// let row: Option<db::HashOfRow> = db::hash_of(&db, 5).await?;
/// ```
///
/// The module can have a visibility, as in `pub mod db`. If two databases declare the same name,
/// add `, database = "main"` to say which is meant. A procedure with more than two parameters takes
/// a struct, such as `db::AddUserParams`. A list is a slice, a record is a struct, and the sort
/// orders of `search` are the enum `db::SearchOrder`.
///
/// The build needs no database, and the program holds no SQL.
#[proc_macro]
pub fn procedures(input: TokenStream) -> TokenStream {
    let input = syn::parse_macro_input!(input as input::Input);
    let package = PathBuf::from(std::env::var_os("CARGO_MANIFEST_DIR").unwrap_or_default());
    module::generate(&input, &package)
        .unwrap_or_else(|error| syn::Error::new(input.directory.span(), error).to_compile_error())
        .into()
}
