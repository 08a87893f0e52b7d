//! Rendering, as a service sees it, and checking, as pubd does.

mod limits;
mod outlines;
mod rendering;

use casemate_templates::{Error, Set};
use casemate_wire::publish::Publication;
use serde::Serialize;

/// Renders the first of `files`, which is the only one granted.
fn render(files: &[(&str, &str)], context: &impl Serialize) -> Result<String, Error> {
    set_of(files)?.render(files[0].0, context)
}

fn set_of(files: &[(&str, &str)]) -> Result<Set, Error> {
    Set::new(&Publication {
        templates: (files.iter().map(|&(name, text)| (name.into(), text.into()))).collect(),
        granted: [files[0].0.to_owned()].into(),
        vars: r#"{"title": "A & B"}"#.to_owned(),
        ..Publication::default()
    })
}

fn page(source: &str, context: &impl Serialize) -> Result<String, Error> {
    render(&[("page.html", source)], context)
}
