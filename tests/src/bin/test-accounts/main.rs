//! A service with users, written as the manual shows. Its handlers are at `/ANY/NAME`.
//!
//! - `sessions`: signing in and out.
//! - `passwords`: hashing them.
//! - `notes`: rows that belong to users.
//! - `ledger`: transactions, whose sum shows whether each was whole.
#![forbid(unsafe_code)]

mod ledger;
mod notes;
mod passwords;
mod sessions;

casemate::procedures!(mod db = "accounts/procedures");

fn main() -> casemate::Result<()> {
    let router = sessions::routes().merge(notes::routes());
    casemate::serve(router.merge(ledger::routes()).merge(passwords::routes()))
}
