//! What Conduit's services share. Sharing code shares no authority: a service can call only those
//! procedures of [`db`] that `casemate.toml` grants it.

pub mod check; // what a field may hold
mod error; // how a request is refused
pub mod json; // the API's conventions
pub mod pages; // the site's
pub mod writing; // articles and comments, from the API or a form

pub use error::{Error, Problems, Result};

casemate::procedures!(pub mod db = "../db/procedures");
