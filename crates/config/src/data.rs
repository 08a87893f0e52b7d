//! Tables whose shape is the user's own, turned into JSON: `[vars]` and a service's `settings`.
//! A setting may be private, and errors end up in journals, so no value is quoted.

use serde_json::{Map, Number, Value as Json};

use crate::error::{ConfigError, Result};
use crate::name::Name;
use crate::secret::{self, Secret};
use crate::source::Location;
use crate::tree::{Content, Node};
use crate::walk::Value;

/// The most bytes of JSON in one table. Every process that is given it holds a copy.
const MAX_BYTES: usize = 256 * 1024;
/// Well within what those who read the JSON allow.
const MAX_DEPTH: usize = 32;

/// `[service.NAME.settings]`.
#[derive(Clone, Debug)]
pub struct Settings {
    /// An object, or empty if there is no such table. `{"secret": NAME}` stands for a secret.
    pub json: String,
    /// Of the table, or else of the service's heading.
    pub location: Location,
    /// Those that it names. They are among the service's `secrets` too.
    pub secrets: Vec<Name>,
}

impl Settings {
    pub(crate) fn none(heading: &Location) -> Self {
        Self {
            json: String::new(),
            location: heading.clone(),
            secrets: Vec::new(),
        }
    }
}

pub(crate) fn settings(value: Value<'_>, known: &[Secret]) -> Result<Settings> {
    let mut secrets = Vec::new();
    let json = to_json(value, &mut |name, location| {
        let name = secret::find_named(name, "secret", location, known)?.value;
        if !secrets.contains(&name) {
            secrets.push(name);
        }
        Ok(())
    })?;
    Ok(Settings {
        json,
        location: value.location().clone(),
        secrets,
    })
}

pub(crate) fn vars(value: Value<'_>) -> Result<String> {
    to_json(value, &mut |_, location| {
        let cause = "`vars` cannot name a secret, since every template can show them";
        let help = "move it under [service.NAME.settings], for the service that needs it";
        Err(location.error_without_line(cause, help))
    })
}

/// It is given the NAME and the line of each `{ secret = "NAME" }`.
type OnSecret<'a> = &'a mut dyn FnMut(&str, &Location) -> Result<()>;

fn to_json(value: Value<'_>, on_secret: OnSecret<'_>) -> Result<String> {
    let key = value.key();
    let mut converter = Converter { key, on_secret };
    let json = converter.object(value.entries()?, 0)?.to_string();
    if json.len() > MAX_BYTES {
        let cause = format!("`{key}` is over the limit of {MAX_BYTES} bytes");
        let help = "put large values in a template, or in a file that is granted with `paths`";
        return Err(value.location().error_without_line(cause, help));
    }
    Ok(json)
}

struct Converter<'a> {
    key: &'static str,
    on_secret: OnSecret<'a>,
}

impl Converter<'_> {
    fn object(&mut self, entries: &[(String, Node)], depth: usize) -> Result<Json> {
        let mut object = Map::new();
        for (key, node) in entries {
            object.insert(key.clone(), self.value(node, depth + 1)?);
        }
        Ok(Json::Object(object))
    }

    fn value(&mut self, node: &Node, depth: usize) -> Result<Json> {
        if depth > MAX_DEPTH {
            let problem = format!("is nested deeper than the limit of {MAX_DEPTH}");
            return Err(self.error(node, &problem, "flatten its tables and lists"));
        }
        Ok(match &node.content {
            Content::Text(text) | Content::Datetime(text) => Json::from(&**text),
            Content::Flag(flag) => Json::from(*flag),
            Content::Integer(number) => Json::from(number.ok_or_else(|| {
                self.error(node, "does not fit in 64 bits", "put it in double quotes")
            })?),
            Content::Float(number) => Json::from(Number::from_f64(*number).ok_or_else(|| {
                let help = "write an ordinary number, or leave the key out";
                self.error(node, "is infinite or not a number", help)
            })?),
            Content::List(items) => {
                let items = items.iter().map(|item| self.value(item, depth + 1));
                Json::Array(items.collect::<Result<_>>()?)
            }
            Content::Table(entries) => {
                if let Some((name, location)) = node.secret() {
                    (self.on_secret)(name, location)?;
                }
                self.object(entries, depth)?
            }
        })
    }

    fn error(&self, node: &Node, problem: &str, help: &str) -> ConfigError {
        let cause = format!("a value in `{}` {problem}", self.key);
        node.location.error_without_line(cause, help)
    }
}
