//! The templates that pubd has sent, rendered from memory.

use std::fmt;
use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::response::Html;
use casemate_templates::Set;
use serde::Serialize;

use crate::instance::{self, Instance};
use crate::{Error, Result};

/// The templates that the config lists in this service's `templates`: an extractor.
///
/// It is one version of them for as long as it is held, whatever is published meanwhile. So take a
/// new one for each page, and do not keep one in the router's state. It is cheap to clone.
///
/// ```
/// use casemate::axum::response::Html;
/// use casemate::{Templates, context};
///
/// async fn page(templates: Templates) -> casemate::Result<Html<String>> {
///     let entries = ["one", "two"];
///     templates.render("page.html", context! { entries, count => entries.len() })
/// }
/// ```
#[derive(Clone)]
pub struct Templates {
    /// Nothing for a service that is granted none.
    set: Option<Arc<Set>>,
    instance: Arc<Instance>,
}

/// The current [`Templates`], for code that has no request.
///
/// # Errors
///
/// In `main` before [`serve`](crate::serve), since they have not yet come; or if the program was
/// not started by the launcher.
pub fn templates() -> Result<Templates> {
    let instance = instance::current()?;
    let set = instance.templates();
    if set.is_none() && instance.settings().has_templates {
        return Err(TemplateError::Early.into());
    }
    Ok(Templates { set, instance })
}

impl Templates {
    /// Renders a page. `context` is a [`context!`](crate::context), or any struct or map that
    /// serde can serialize. The template also sees the config's `[vars]`, as `vars`.
    ///
    /// # Errors
    ///
    /// If the template is not granted or fails, if it is a `.txt` or `.json`, whose values are not
    /// escaped for HTML, or if `context` cannot be serialized. `?` logs the cause and answers 500.
    pub fn render(&self, name: &str, context: impl Serialize) -> Result<Html<String>> {
        if !casemate_templates::is_html(name) {
            return Err(TemplateError::NotHtml(name.to_owned()).into());
        }
        self.render_text(name, context).map(Html)
    }

    /// [`render`](Self::render), for what is not a page, such as a mail. Whether values are escaped
    /// depends on the template's name, and not on which of the two is called.
    ///
    /// # Errors
    ///
    /// If the template is not granted or fails, or `context` cannot be serialized.
    pub fn render_text(&self, name: &str, context: impl Serialize) -> Result<String> {
        match self.set.as_ref().map(|set| set.render(name, &context)) {
            Some(Ok(text)) => Ok(text),
            Some(Err(error)) if !error.is_denied() => Err(error.into()),
            _ => {
                let settings = self.instance.settings();
                let denied = TemplateError::Denied {
                    service: settings.name.clone(),
                    location: settings.location.clone(),
                    name: name.to_owned(),
                };
                Err(denied.into())
            }
        }
    }
}

impl fmt::Debug for Templates {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Templates(..)")
    }
}

impl<S: Sync> FromRequestParts<S> for Templates {
    type Rejection = Error;

    async fn from_request_parts(_: &mut Parts, _: &S) -> Result<Self> {
        templates()
    }
}

#[derive(Debug, thiserror::Error)]
enum TemplateError {
    #[error(
        "service `{service}` may not render template {name:?}, or it has not been published\n  \
         --> {location}\n\
         help: add {name:?} to `templates` under [service.{service}]; \
         if that covers it already, check the file's name and run `casemate publish`"
    )]
    Denied {
        service: String,
        location: String,
        name: String,
    },
    #[error(
        "the templates have not come yet\n\
         help: use them in a handler, or in the start-up step of `casemate::serve_with`"
    )]
    Early,
    #[error(
        "template {0:?} does not escape its values for HTML, so it cannot be a page\n\
         help: use `render_text`, or end its name in .html"
    )]
    NotHtml(String),
}
