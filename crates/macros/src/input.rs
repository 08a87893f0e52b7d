//! `pub mod db = "db/procedures", database = "main"`

use syn::parse::{Parse, ParseStream};
use syn::{Ident, LitStr, Token, Visibility};

syn::custom_keyword!(database);

pub(crate) struct Input {
    pub(crate) visibility: Visibility,
    pub(crate) module: Ident,
    pub(crate) directory: LitStr,
    pub(crate) database: Option<LitStr>,
}

impl Parse for Input {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        let visibility = input.parse()?;
        input.parse::<Token![mod]>()?;
        let module = input.parse()?;
        input.parse::<Token![=]>()?;
        let directory = input.parse()?;
        let mut named = None;
        if input.parse::<Option<Token![,]>>()?.is_some() && !input.is_empty() {
            input.parse::<database>()?;
            input.parse::<Token![=]>()?;
            named = Some(input.parse()?);
            input.parse::<Option<Token![,]>>()?;
        }
        Ok(Self {
            visibility,
            module,
            directory,
            database: named,
        })
    }
}
