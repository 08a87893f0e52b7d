//! Users' accounts. Only this service sees a password, or can sign a user in, so keep it small.

mod account; // signing up, signing in, and changing an account
mod api; // those, as JSON
mod pages; // and as forms

use casemate::axum::Router;

fn main() -> casemate::Result<()> {
    casemate::serve(app())
}

fn app() -> Router {
    api::routes().merge(pages::routes())
}

#[cfg(test)]
mod tests;
