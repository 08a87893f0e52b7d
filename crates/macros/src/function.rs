//! A procedure's function.

use casemate_procedures::Procedure;
use casemate_wire::database::{Cardinality, Stamp};
use proc_macro2::{Literal, TokenStream};
use quote::{format_ident, quote};

use crate::types::{identifier, local};
use crate::{items, parameters};

pub(crate) fn function(procedure: &Procedure, database: Option<String>) -> TokenStream {
    let signature = &procedure.signature;
    let row = items::row_name(procedure).map(|name| format_ident!("{name}"));
    let (method, output, gives) = match signature.cardinality {
        Cardinality::One => (quote!(one), quote!(#row), "its one row"),
        Cardinality::Opt => (
            quote!(opt),
            quote!(::core::option::Option<#row>),
            "its row, if there is one",
        ),
        Cardinality::Many => (quote!(many), quote!(::std::vec::Vec<#row>), "its rows"),
        Cardinality::Count => (quote!(count), quote!(u64), "how many rows it changed"),
    };
    let doc = doc(procedure, gives);
    let stamp = Stamp {
        database,
        signature: signature.clone(),
    };
    let stamp = Literal::byte_string(&stamp.to_bytes());
    let (function, db, values) = (identifier(&signature.name), local("db"), local("values"));
    let (inputs, arguments) = (
        parameters::inputs(procedure),
        parameters::arguments(procedure),
    );
    quote! {
        #[doc = #doc]
        pub async fn #function(
            #db: &::casemate::Db,
            #inputs
        ) -> ::core::result::Result<#output, ::casemate::DbError> {
            // Nothing else refers to this, so the linker drops it with the function.
            static PROCEDURE: ::casemate::__private::Procedure =
                ::casemate::__private::Procedure::new(#stamp);
            let #values = #arguments;
            PROCEDURE.#method(#db, #values).await
        }
    }
}

fn doc(procedure: &Procedure, gives: &str) -> String {
    let name = &procedure.signature.name;
    let identity = match (procedure.claims.is_empty(), procedure.is_identity_optional) {
        (true, _) => "",
        (false, true) => " It uses the signed-in user, if there is one.",
        (false, false) => " It needs a signed-in user.",
    };
    let caveat = match procedure.signature.writes {
        true => ", though its write may already have been committed",
        false => "",
    };
    format!(
        "Calls the procedure `{name}`, and gives {gives}.{identity}\n\n\
         Dropping the future cancels the call{caveat}."
    )
}
