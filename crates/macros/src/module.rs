//! The module that holds a directory's procedures.

use std::collections::HashMap;
use std::path::Path;

use casemate_procedures::{Error, Procedure, read_for_any_engine, sql_files};
use casemate_wire::database::Shape;
use proc_macro2::TokenStream;
use quote::quote;
use syn::LitStr;

use crate::function::function;
use crate::input::Input;
use crate::{items, parameters};

pub(crate) fn generate(input: &Input, package: &Path) -> Result<TokenStream, Error> {
    let directory = package.join(input.directory.value());
    let procedures = read_for_any_engine(&directory)?;
    let files = sql_files(&directory)?;
    let files = files.iter().map(|path| path.to_string_lossy());

    let mut types = TypeNames::default();
    let mut contents = TokenStream::new();
    for procedure in &procedures {
        contents.extend(types.new_for(procedure)?);
        let database = input.database.as_ref().map(LitStr::value);
        contents.extend(function(procedure, database));
    }

    let (visibility, module) = (&input.visibility, &input.module);
    let doc = format!("The procedures in `{}`.", input.directory.value());
    Ok(quote! {
        #[doc = #doc]
        // Each service uses only the few procedures that it is granted.
        #[allow(dead_code, non_camel_case_types, non_snake_case, unreachable_pub)]
        #visibility mod #module {
            // These make cargo watch the files. A constant with no name is in no binary.
            #(const _: &[u8] = ::core::include_bytes!(#files);)*
            // Cargo cannot watch for a new file, so `casemate dev` changes this when there is one.
            const _: ::core::option::Option<&str> = ::core::option_env!("CASEMATE_SQL_FILES");
            #contents
        }
    })
}

#[derive(Clone, Copy, PartialEq)]
enum Use {
    SharedRow,
    Record,
    /// Named after one procedure.
    Own,
}

/// The procedure that first needed each type, and what for.
#[derive(Default)]
struct TypeNames<'a>(HashMap<String, (&'a Procedure, Use)>);

impl<'a> TypeNames<'a> {
    /// The types that it needs, and that no earlier procedure did.
    fn new_for(&mut self, procedure: &'a Procedure) -> Result<TokenStream, Error> {
        let mut types = TokenStream::new();
        let row = procedure.row.as_ref().map_or(Use::Own, |_| Use::SharedRow);
        if let Some(name) = items::row_name(procedure)
            && self.claim(&name, procedure, row)?
        {
            types.extend(items::row(procedure, &name));
        }
        if let Some(name) = parameters::struct_name(procedure) {
            self.claim(&name, procedure, Use::Own)?;
            types.extend(parameters::structure(procedure, &name));
        }
        let mut records = procedure.records.iter();
        for parameter in &procedure.signature.parameters {
            match &parameter.shape {
                Shape::Records(fields) => {
                    let name = records.next().expect("each has a name");
                    if self.claim(name, procedure, Use::Record)? {
                        types.extend(items::record(procedure, name, fields));
                    }
                }
                Shape::Choice(orders) => {
                    let name = items::own_name(procedure, "Order");
                    self.claim(&name, procedure, Use::Own)?;
                    types.extend(items::order(procedure, &name, orders)?);
                }
                Shape::One(_) | Shape::List(_) => {}
            }
        }
        Ok(types)
    }

    /// Whether the type is new.
    fn claim(&mut self, name: &str, by: &'a Procedure, purpose: Use) -> Result<bool, Error> {
        match self.0.insert(name.to_owned(), (by, purpose)) {
            None => Ok(true),
            Some((_, earlier)) if earlier == purpose && purpose != Use::Own => Ok(false),
            Some((other, _)) => Err(by.location.error(
                format!("the type `{name}` is also made for {}", other.location),
                "rename one of the procedures, rows or records",
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expand(sql: &str) -> Result<String, Error> {
        let package = tempfile::tempdir().unwrap();
        std::fs::write(package.path().join("a.sql"), sql).unwrap();
        let input = syn::parse_quote!(mod db = ".");
        generate(&input, package.path()).map(|module| module.to_string())
    }

    #[test]
    fn the_module_watches_its_files_and_holds_no_sql() {
        let module = expand("-- name: clear :count\nDELETE FROM secrets").unwrap();
        assert!(module.contains("include_bytes") && module.contains("a.sql\""));
        assert!(module.contains("CASEMATE_SQL_FILES"));
        assert!(module.contains("clear") && !module.contains("secrets"));
    }

    #[test]
    fn two_types_of_one_name_are_refused_with_both_places() {
        let error = expand(
            "-- name: a :one\n-- returns: x i64\nSELECT 1 x\n\
             -- name: b :one\n-- returns: y i64\n-- row: ARow\nSELECT 1 y",
        );
        let error = error.unwrap_err().to_string();
        assert!(error.contains("a.sql:1") && error.contains("a.sql:4"));
    }

    #[test]
    fn a_row_and_a_record_cannot_share_a_name() {
        let error = expand(
            "-- name: a :many\n-- params: all Line[]\n-- record: Line = x i64\n\
             -- returns: x i64\n-- row: Line\n-- each: all\nSELECT :all.x AS x",
        );
        assert!(error.unwrap_err().cause.contains("`Line` is also made"));
    }

    #[test]
    fn orders_that_rust_would_spell_alike_are_refused() {
        let error = expand(
            "-- name: a :many\n-- returns: x i64\n-- order: top_10 = x\n-- order: top10 = y\n\
             SELECT x FROM t ORDER BY :order",
        );
        assert!(error.unwrap_err().cause.contains("both `Top10`"));
    }
}
