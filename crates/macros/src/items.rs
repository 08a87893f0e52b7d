//! The types that a procedure needs: its row, its records and its sort orders.

use std::collections::HashMap;

use casemate_procedures::{Error, Procedure};
use casemate_wire::database::{Cardinality, Field};
use heck::ToUpperCamelCase;
use proc_macro2::TokenStream;
use quote::{format_ident, quote};

use crate::types::{identifier, owned};

/// Such as `FindUserRow`.
pub(crate) fn own_name(procedure: &Procedure, ending: &str) -> String {
    procedure.signature.name.to_upper_camel_case() + ending
}

pub(crate) fn row_name(procedure: &Procedure) -> Option<String> {
    let own = || own_name(procedure, "Row");
    let has_rows = procedure.signature.cardinality != Cardinality::Count;
    has_rows.then(|| procedure.row.clone().unwrap_or_else(own))
}

pub(crate) fn row(procedure: &Procedure, name: &str) -> TokenStream {
    let name = format_ident!("{name}");
    let doc = format!("A row such as `{}` returns.", procedure.signature.name);
    let columns = &procedure.signature.columns;
    let members = members(columns, "column");
    let fields = columns.iter().map(|column| identifier(&column.name));
    quote! {
        #[doc = #doc]
        #[derive(Debug, Clone, PartialEq, ::casemate::__private::serde::Serialize)]
        #[serde(crate = "::casemate::__private::serde")]
        pub struct #name { #members }

        impl ::casemate::__private::Row for #name {
            fn read(values: &mut ::casemate::__private::Values) -> ::core::option::Option<Self> {
                ::core::option::Option::Some(Self {
                    #(#fields: ::casemate::__private::Column::from_value(values.next()?)?,)*
                })
            }
        }
    }
}

pub(crate) fn record(procedure: &Procedure, name: &str, fields: &[Field]) -> TokenStream {
    let name = format_ident!("{name}");
    let doc = format!("A record such as `{}` takes.", procedure.signature.name);
    let members = members(fields, "field");
    quote! {
        #[doc = #doc]
        #[derive(Debug, Clone, PartialEq)]
        #[derive(::casemate::__private::serde::Serialize, ::casemate::__private::serde::Deserialize)]
        #[serde(crate = "::casemate::__private::serde")]
        pub struct #name { #members }
    }
}

pub(crate) fn order(
    procedure: &Procedure,
    name: &str,
    orders: &[String],
) -> Result<TokenStream, Error> {
    let mut spelt = HashMap::new();
    let mut variants = Vec::new();
    for order in orders {
        let variant = order.to_upper_camel_case();
        variants.push(identifier(&variant));
        if let Some(other) = spelt.insert(variant.clone(), order) {
            let cause = format!("the orders `{other}` and `{order}` are both `{variant}` in Rust");
            return Err(procedure.location.error(cause, "rename one of them"));
        }
    }
    let name = format_ident!("{name}");
    let doc = format!("How `{}` sorts its rows.", procedure.signature.name);
    let docs = orders.iter().map(|order| format!("The order `{order}`."));
    Ok(quote! {
        #[doc = #doc]
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
        #[derive(::casemate::__private::serde::Serialize, ::casemate::__private::serde::Deserialize)]
        #[serde(crate = "::casemate::__private::serde")]
        pub enum #name {
            #[default]
            #(#[doc = #docs] #[serde(rename = #orders)] #variants,)*
        }
    })
}

fn members(fields: &[Field], what: &str) -> TokenStream {
    let member = |Field { name, ty }: &Field| {
        let (doc, field, ty) = (
            format!("The {what} `{name}`."),
            identifier(name),
            owned(*ty),
        );
        quote!(#[doc = #doc] #[serde(rename = #name)] pub #field: #ty,)
    };
    fields.iter().map(member).collect()
}
