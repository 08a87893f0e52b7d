//! Streams uploads into a granted directory, and lists them. A static service sends them back.
//!
//! - Config: `[service.uploads]`, `[service.files]` and `[directory.uploads]` in `config/demo.toml`
//! - Template: `examples/demo/templates/uploads.html`
//!
//! Anyone may upload, until the disk is full. On a public site, take an `Identity` first.

use std::collections::BTreeSet;

use casemate::axum::extract::{Multipart, multipart::Field};
use casemate::axum::response::{Html, Redirect};
use casemate::axum::{Router, http::StatusCode, routing::get};
use casemate::{Error, Result, Templates, context, types::Timestamp};
use tempfile::{NamedTempFile, TempPath};
use tokio::{fs, io::AsyncWriteExt};

/// The most files in one upload, and on the page.
const MAX_FILES: usize = 50;
/// In bytes. The file system takes 255.
const MAX_NAME: usize = 200;

async fn upload(mut form: Multipart) -> Result<Redirect> {
    let mut received = Vec::new();
    while let Some(field) = form.next_field().await? {
        // An input with no file chosen is sent too.
        if field.name() != Some("file") || field.file_name() == Some("") {
            continue;
        }
        if received.len() == MAX_FILES {
            let message = format!("Please send at most {MAX_FILES} files at once.\n");
            return Err(Error::new(StatusCode::PAYLOAD_TOO_LARGE, message));
        }
        let name = safe_name(field.file_name().unwrap_or("unnamed"));
        received.push((name, receive(field).await?));
    }

    let directory = casemate::directory("uploads")?;
    for (name, file) in received {
        // The time sets equal names apart, sorts them, and leaves none that begins with a dot.
        let time = Timestamp::now().as_nanosecond();
        file.persist_noclobber(directory.join(format!("{time}-{name}")))?;
    }
    Ok(Redirect::to("/uploads"))
}

/// A temporary file is deleted when it is dropped, so a broken upload leaves nothing.
async fn receive(mut field: Field<'_>) -> Result<TempPath> {
    let (file, path) = NamedTempFile::new()?.into_parts();
    let mut file = fs::File::from_std(file);
    while let Some(chunk) = field.chunk().await? {
        file.write_all(&chunk).await?;
    }
    // Only `flush` tells whether the last write failed.
    file.flush().await?;
    file.sync_all().await?;
    Ok(path)
}

/// The client chose the name, so it may be a path, or of any length.
fn safe_name(name: &str) -> String {
    // The last two ranges would have a name shown backwards.
    let is_unsafe = |c: char| {
        c.is_control()
            || matches!(c, '/' | '\\' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    // The end is kept, for its extension.
    let start = name.ceil_char_boundary(name.len().saturating_sub(MAX_NAME));
    name[start..].replace(is_unsafe, "_")
}

async fn list(templates: Templates) -> Result<Html<String>> {
    let directory = casemate::directory("uploads")?;
    let mut entries = fs::read_dir(&directory).await?;
    let mut latest = BTreeSet::new();
    while let Some(entry) = entries.next_entry().await? {
        latest.extend(entry.file_name().into_string());
        if latest.len() > MAX_FILES {
            latest.pop_first();
        }
    }

    let mut files = Vec::new();
    for path in latest.iter().rev() {
        let name = path.split_once('-').map_or(&**path, |(_time, name)| name);
        let size = fs::metadata(directory.join(path)).await?.len();
        files.push((path, name, size));
    }
    templates.render("uploads.html", context! { files })
}

fn app() -> Router {
    Router::new().route("/uploads", get(list).post(upload))
}

fn main() -> Result<()> {
    casemate::serve(app())
}

#[cfg(test)]
mod tests;
