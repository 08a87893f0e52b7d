//! A procedure's function and structs. Every path is absolute, since a row can have any name.

use casemate_procedures::Procedure;
use casemate_wire::database::{Cardinality, Field, Kind, Type};
use heck::ToUpperCamelCase;
use proc_macro2::{Ident, Span, TokenStream};
use quote::{format_ident, quote};
use syn::LitStr;

/// With more parameters than this, it is too easy to pass them in the wrong order.
const MAX_POSITIONAL: usize = 2;

pub(crate) fn row_name(procedure: &Procedure) -> Option<String> {
    let own = || format!("{}Row", procedure.signature.name.to_upper_camel_case());
    let has_rows = procedure.signature.cardinality != Cardinality::Count;
    has_rows.then(|| procedure.row.clone().unwrap_or_else(own))
}

pub(crate) fn parameters_name(procedure: &Procedure) -> Option<String> {
    let signature = &procedure.signature;
    (signature.parameters.len() > MAX_POSITIONAL)
        .then(|| format!("{}Params", signature.name.to_upper_camel_case()))
}

pub(crate) fn row(procedure: &Procedure, name: &str) -> TokenStream {
    let name = format_ident!("{name}");
    let doc = format!("A row such as `{}` returns.", procedure.signature.name);
    let columns = &procedure.signature.columns;
    let docs = columns.iter().map(|c| format!("The column `{}`.", c.name));
    let spellings = columns.iter().map(|column| &column.name);
    let fields: Vec<_> = columns.iter().map(|c| identifier(&c.name)).collect();
    let types = columns.iter().map(|column| owned(column.ty));
    quote! {
        #[doc = #doc]
        #[derive(Debug, Clone, PartialEq, ::casemate::__private::serde::Serialize)]
        #[serde(crate = "::casemate::__private::serde")]
        pub struct #name {
            #(#[doc = #docs] #[serde(rename = #spellings)] pub #fields: #types,)*
        }

        impl ::casemate::__private::Row for #name {
            fn read(values: &mut ::casemate::__private::Values) -> ::core::option::Option<Self> {
                ::core::option::Option::Some(Self {
                    #(#fields: ::casemate::__private::Column::from_value(values.next()?)?,)*
                })
            }
        }
    }
}

pub(crate) fn parameters(procedure: &Procedure, name: &str) -> TokenStream {
    let name = format_ident!("{name}");
    let doc = format!("The parameters of `{}`.", procedure.signature.name);
    let parameters = &procedure.signature.parameters;
    let docs = parameters.iter().map(|p| format!("For `:{}`.", p.name));
    let fields = parameters.iter().map(|p| identifier(&p.name));
    let types = parameters.iter().map(|p| borrowed(p.ty, &quote!('a)));
    let lifetime = borrows(parameters).then(|| quote!(<'a>));
    quote! {
        #[doc = #doc]
        #[derive(Debug, Clone, Copy)]
        pub struct #name #lifetime {
            #(#[doc = #docs] pub #fields: #types,)*
        }
    }
}

pub(crate) fn function(procedure: &Procedure, database: Option<&LitStr>) -> TokenStream {
    let signature = &procedure.signature;
    let (name, function) = (&signature.name, identifier(&signature.name));
    let (inputs, arguments) = inputs(procedure);
    let row = row_name(procedure).map(|name| format_ident!("{name}"));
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
    let doc = format!(
        "Calls the procedure `{name}`, and gives {gives}.\n\n\
         Dropping the future cancels the call, though a write may already have been committed."
    );
    let database = match database {
        Some(name) => quote!(::core::option::Option::Some(#name)),
        None => quote!(::core::option::Option::None),
    };
    let (parameters, columns) = (
        declared(&signature.parameters),
        declared(&signature.columns),
    );
    // This span keeps it apart from a parameter that is also called `db`.
    let db = Ident::new("db", Span::mixed_site());
    quote! {
        #[doc = #doc]
        pub async fn #function(
            #db: &::casemate::Db,
            #inputs
        ) -> ::core::result::Result<#output, ::casemate::DbError> {
            static PROCEDURE: ::casemate::__private::Procedure =
                ::casemate::__private::Procedure::new(#database, #name, #parameters, #columns);
            let arguments = ::std::vec![#(::casemate::__private::Argument::into_value(#arguments)),*];
            PROCEDURE.#method(#db, arguments).await
        }
    }
}

/// What the function takes after the database, and the expression for each argument.
fn inputs(procedure: &Procedure) -> (TokenStream, Vec<TokenStream>) {
    let parameters = &procedure.signature.parameters;
    let names: Vec<_> = parameters.iter().map(|p| identifier(&p.name)).collect();
    let Some(name) = parameters_name(procedure) else {
        let types = parameters.iter().map(|p| borrowed(p.ty, &quote!()));
        let arguments = names.iter().map(|name| quote!(#name));
        return (quote!(#(#names: #types),*), arguments.collect());
    };
    let name = format_ident!("{name}");
    let lifetime = borrows(parameters).then(|| quote!(<'_>));
    let arguments = names.iter().map(|name| quote!(params.#name));
    (quote!(params: #name #lifetime), arguments.collect())
}

fn declared(fields: &[Field]) -> TokenStream {
    let fields = fields.iter().map(|Field { name, ty }| {
        let (kind, nullable) = (
            Ident::new(&format!("{:?}", ty.kind), Span::call_site()),
            ty.nullable,
        );
        quote! {
            (#name, ::casemate::__private::Type {
                kind: ::casemate::__private::Kind::#kind,
                nullable: #nullable,
            })
        }
    });
    quote!(&[#(#fields),*])
}

fn owned(ty: Type) -> TokenStream {
    let (text, bytes) = (quote!(::std::string::String), quote!(::std::vec::Vec<u8>));
    rust_type(ty, text, bytes)
}

fn borrowed(ty: Type, lifetime: &TokenStream) -> TokenStream {
    rust_type(ty, quote!(&#lifetime str), quote!(&#lifetime [u8]))
}

fn rust_type(ty: Type, text: TokenStream, bytes: TokenStream) -> TokenStream {
    let plain = match ty.kind {
        Kind::I64 => quote!(i64),
        Kind::F64 => quote!(f64),
        Kind::Bool => quote!(bool),
        Kind::Text => text,
        Kind::Bytes => bytes,
    };
    match ty.nullable {
        true => quote!(::core::option::Option<#plain>),
        false => plain,
    }
}

fn borrows(parameters: &[Field]) -> bool {
    let mut kinds = parameters.iter().map(|parameter| parameter.ty.kind);
    kinds.any(|kind| matches!(kind, Kind::Text | Kind::Bytes))
}

/// A raw identifier is the same as the plain one, and works for the keywords of every edition.
fn identifier(name: &str) -> Ident {
    match name {
        // These cannot be raw.
        "self" | "super" | "crate" => format_ident!("{name}_"),
        _ => Ident::new_raw(name, Span::call_site()),
    }
}
