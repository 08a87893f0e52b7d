//! How a function takes its arguments, and lays them out for the proxy.

use casemate_procedures::Procedure;
use casemate_wire::database::{Kind, Parameter, Shape, Type};
use proc_macro2::{Ident, TokenStream};
use quote::{format_ident, quote};

use crate::items::own_name;
use crate::types::{identifier, local, nullable, owned, referent};

/// With more parameters than this, it is too easy to pass them in the wrong order.
const MAX_POSITIONAL: usize = 2;

pub(crate) fn struct_name(procedure: &Procedure) -> Option<String> {
    (procedure.signature.parameters.len() > MAX_POSITIONAL).then(|| own_name(procedure, "Params"))
}

pub(crate) fn structure(procedure: &Procedure, name: &str) -> TokenStream {
    let name = format_ident!("{name}");
    let doc = format!("The parameters of `{}`.", procedure.signature.name);
    let parameters = &procedure.signature.parameters;
    let docs = parameters.iter().map(|p| format!("For `:{}`.", p.name));
    let fields = parameters.iter().map(|p| identifier(&p.name));
    let types = types(procedure, &quote!('a), |list, _| {
        let item = item_type(list);
        quote!(#item)
    });
    let lifetime = parameters.iter().any(borrows).then(|| quote!('a,));
    let generic = parameters.iter().filter(|p| item_referent(p).is_some());
    let items: Vec<_> = generic.map(item_type).collect();
    let generics = quote!(<#lifetime #(#items),*>);
    // Deriving these would ask the items to be `Copy` too.
    quote! {
        #[doc = #doc]
        #[derive(Debug)]
        pub struct #name #generics {
            #(#[doc = #docs] pub #fields: #types,)*
        }

        impl #generics ::core::marker::Copy for #name #generics {}

        impl #generics ::core::clone::Clone for #name #generics {
            fn clone(&self) -> Self {
                *self
            }
        }
    }
}

/// What the function takes after the database.
pub(crate) fn inputs(procedure: &Procedure) -> TokenStream {
    let parameters = &procedure.signature.parameters;
    let any = |referent| quote!(impl ::core::convert::AsRef<#referent>);
    let Some(name) = struct_name(procedure) else {
        let names = parameters.iter().map(|p| identifier(&p.name));
        let types = types(procedure, &quote!(), |_, referent| any(referent));
        return quote!(#(#names: #types),*);
    };
    let name = format_ident!("{name}");
    let lifetime = parameters.iter().any(borrows).then(|| quote!('_,));
    let items = parameters.iter().filter_map(item_referent).map(any);
    quote!(params: #name<#lifetime #(#items),*>)
}

/// An expression for the call's values.
pub(crate) fn arguments(procedure: &Procedure) -> TokenStream {
    let (values, item) = (local("values"), local("item"));
    let push = |value| quote!(#values.push(::casemate::__private::Argument::to_value(&#value)););
    let holder = struct_name(procedure).map(|_| quote!(params.));
    let pushes = procedure.signature.parameters.iter().map(|parameter| {
        let name = identifier(&parameter.name);
        let argument = quote!(#holder #name);
        let each = match (&parameter.shape, item_referent(parameter)) {
            (Shape::One(_), _) => return push(argument),
            (Shape::Choice(_), _) => return push(quote!((#argument as usize))),
            (Shape::List(_), None) => push(quote!(*#item)),
            (Shape::List(ty), Some(referent)) => {
                let view = quote!(::core::convert::AsRef::<#referent>::as_ref);
                match ty.nullable {
                    true => push(quote!(#item.as_ref().map(#view))),
                    false => push(quote!(#view(#item))),
                }
            }
            (Shape::Records(fields), _) => {
                let fields = fields.iter().map(|field| identifier(&field.name));
                fields.map(|field| push(quote!(#item.#field))).collect()
            }
        };
        let length = push(quote!(#argument.len()));
        quote!(#length for #item in #argument { #each })
    });
    match procedure.signature.parameters.len() {
        0 => quote!(::std::vec::Vec::new()),
        least => quote!({
            let mut #values = ::std::vec::Vec::with_capacity(#least);
            #(#pushes)*
            #values
        }),
    }
}

/// Each parameter's. `item` gives the type of a list's items, where any that lends a `str` or a
/// `[u8]` will do.
fn types(
    procedure: &Procedure,
    lifetime: &TokenStream,
    item: impl Fn(&Parameter, TokenStream) -> TokenStream,
) -> Vec<TokenStream> {
    let mut records = procedure.records.iter();
    let type_of = |parameter: &Parameter| match parameter.shape {
        Shape::One(ty) => match referent(ty.kind) {
            Some(referent) => nullable(ty, quote!(&#lifetime #referent)),
            None => owned(ty),
        },
        Shape::List(ty) => {
            let generic = item_referent(parameter).map(|referent| item(parameter, referent));
            let item = generic.map_or_else(|| owned(ty), |item| nullable(ty, item));
            quote!(&#lifetime [#item])
        }
        Shape::Records(_) => {
            let record = format_ident!("{}", records.next().expect("each has a name"));
            quote!(&#lifetime [#record])
        }
        Shape::Choice(_) => {
            let order = format_ident!("{}", own_name(procedure, "Order"));
            quote!(#order)
        }
    };
    procedure.signature.parameters.iter().map(type_of).collect()
}

fn item_referent(parameter: &Parameter) -> Option<TokenStream> {
    match parameter.shape {
        Shape::List(Type { kind, .. }) if kind != Kind::Json => referent(kind),
        _ => None,
    }
}

/// No record has an underscore in its name.
fn item_type(list: &Parameter) -> Ident {
    format_ident!("Item_{}", list.name)
}

fn borrows(parameter: &Parameter) -> bool {
    match parameter.shape {
        Shape::One(ty) => referent(ty.kind).is_some(),
        Shape::List(_) | Shape::Records(_) => true,
        Shape::Choice(_) => false,
    }
}
