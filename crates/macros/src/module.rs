//! The module that holds a directory's procedures.

use std::collections::HashMap;
use std::path::Path;

use casemate_procedures::{Error, Procedure, read_procedures, sql_files};
use proc_macro2::TokenStream;
use quote::quote;

use crate::input::Input;
use crate::items;

pub(crate) fn generate(input: &Input, package: &Path) -> Result<TokenStream, Error> {
    let directory = package.join(input.directory.value());
    let procedures = read_procedures(&directory)?;
    let files = sql_files(&directory)?;
    let files = files.iter().map(|path| path.to_string_lossy());

    let mut types = TypeNames::default();
    let mut contents = TokenStream::new();
    for procedure in &procedures {
        if let Some(name) = items::row_name(procedure)
            && types.claim(&name, procedure, procedure.row.is_some())?
        {
            contents.extend(items::row(procedure, &name));
        }
        if let Some(name) = items::parameters_name(procedure) {
            types.claim(&name, procedure, false)?;
            contents.extend(items::parameters(procedure, &name));
        }
        contents.extend(items::function(procedure, input.database.as_ref()));
    }

    let (visibility, module) = (&input.visibility, &input.module);
    let doc = format!("The procedures in `{}`.", input.directory.value());
    Ok(quote! {
        #[doc = #doc]
        // Each service uses only the few procedures that it is granted.
        #[allow(dead_code, non_snake_case, unreachable_pub)]
        #visibility mod #module {
            // These make cargo watch the files. A constant with no name is in no binary.
            #(const _: &[u8] = ::core::include_bytes!(#files);)*
            #contents
        }
    })
}

/// The procedure that first needed each type, and whether it named it as one to share.
#[derive(Default)]
struct TypeNames<'a>(HashMap<String, (&'a Procedure, bool)>);

impl<'a> TypeNames<'a> {
    /// Whether the type is new.
    fn claim(&mut self, name: &str, by: &'a Procedure, shared: bool) -> Result<bool, Error> {
        match self.0.insert(name.to_owned(), (by, shared)) {
            None => Ok(true),
            Some((_, true)) if shared => Ok(false),
            Some((other, _)) => Err(by.location.error(
                format!("the type `{name}` is also made for {}", other.location),
                "rename one of the procedures or rows",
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
}
