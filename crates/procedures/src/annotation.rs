//! Tells a `-- key: value` line from prose, and from a slip that would silently lose one.

use casemate_wire::database::is_name;

use crate::{Error, Location, declaration};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Key {
    Name,
    Params,
    Returns,
    Row,
    Record,
    Order,
    Merge,
    Identity,
    Writes,
    Let,
    Each,
    Expect,
}

const KEYS: [(Key, &str); 12] = [
    (Key::Name, "name"),
    (Key::Params, "params"),
    (Key::Returns, "returns"),
    (Key::Row, "row"),
    (Key::Record, "record"),
    (Key::Order, "order"),
    (Key::Merge, "merge"),
    (Key::Identity, "identity"),
    (Key::Writes, "writes"),
    (Key::Let, "let"),
    (Key::Each, "each"),
    (Key::Expect, "expect"),
];

impl Key {
    /// Whether it is about one statement, and not the whole procedure.
    pub(crate) fn is_for_step(self) -> bool {
        matches!(self, Self::Let | Self::Each | Self::Expect)
    }

    pub(crate) fn spelling(self) -> &'static str {
        let found = KEYS.into_iter().find(|(key, _)| *key == self);
        found.expect("every key is listed").1
    }

    /// Its only value, if it is a flag.
    fn flag(self) -> Option<&'static str> {
        match self {
            Self::Identity => Some("optional"),
            Self::Writes => Some("true"),
            Self::Expect => Some("one"),
            _ => None,
        }
    }

    fn takes(self, value: &str, at: &Location) -> bool {
        match self {
            Self::Name => declaration::name(value, at).is_ok(),
            Self::Params | Self::Returns | Self::Let => declaration::are_typed_names(value, at),
            Self::Row => declaration::type_name(value, at).is_ok(),
            Self::Record => declaration::sides(value)
                .is_some_and(|(_, fields)| declaration::are_typed_names(fields, at)),
            Self::Order | Self::Merge => declaration::sides(value).is_some_and(|s| is_name(s.0)),
            Self::Each => is_name(value),
            Self::Identity | Self::Writes | Self::Expect => {
                let value = value.trim_end_matches(['.', ';']);
                self.flag().is_some_and(|f| f.eq_ignore_ascii_case(value))
                    || (self == Self::Expect && value == "1")
            }
        }
    }
}

pub(crate) struct Annotation<'a> {
    pub(crate) key: Key,
    pub(crate) value: &'a str,
    pub(crate) at: Location,
}

/// Those of a procedure, or of one statement.
#[derive(Default)]
pub(crate) struct Annotations<'a>(pub(crate) Vec<Annotation<'a>>);

impl<'a> Annotations<'a> {
    pub(crate) fn all(&self, key: Key) -> impl Iterator<Item = (&'a str, &Location)> {
        let matching = self.0.iter().filter(move |found| found.key == key);
        matching.map(|found| (found.value, &found.at))
    }

    pub(crate) fn single(&self, key: Key) -> Result<Option<(&'a str, &Location)>, Error> {
        match self.all(key).nth(1) {
            Some((_, at)) => Err(at.error("this annotation is given twice", "remove one")),
            None => Ok(self.all(key).next()),
        }
    }

    /// Where a flag such as `-- expect: one` is, if it is given.
    pub(crate) fn flag(&self, key: Key) -> Result<Option<&Location>, Error> {
        let (spelling, only) = (key.spelling(), key.flag().unwrap_or_default());
        match self.single(key)? {
            Some((value, at)) if value != only => Err(at.error(
                format!("`{spelling}` cannot be `{value}`"),
                format!("write `-- {spelling}: {only}`, or remove the line"),
            )),
            found => Ok(found.map(|(_, at)| at)),
        }
    }
}

pub(crate) enum Comment<'a> {
    Annotation(Annotation<'a>),
    /// A mistake above a statement of its procedure, and prose anywhere else.
    Doubtful(Error),
    Prose,
}

/// Whether a comment may be meant to begin a procedure, however badly it is written.
pub(crate) fn resembles_name_line(comment: &str, has_own_line: bool) -> bool {
    let text = comment.trim_matches(|c: char| "-/*".contains(c) || c.is_whitespace());
    let Some((word, rest)) = text.split_at_checked("name".len()) else {
        return false;
    };
    let before_colon = rest.split(':').next().unwrap_or_default();
    let is_one_word =
        rest.starts_with(char::is_whitespace) && before_colon.split_whitespace().count() == 1;
    word.eq_ignore_ascii_case("name")
        && (rest.trim_start().starts_with(':') || (has_own_line && is_one_word))
}

/// What was plainly meant as an annotation, and is not one, is an error.
pub(crate) fn recognise<'a>(
    comment: &'a str,
    has_own_line: bool,
    at: Location,
) -> Result<Comment<'a>, Error> {
    // An annotation that has been commented out.
    if comment.starts_with("----") {
        return Ok(Comment::Prose);
    }
    let text = comment.trim_start_matches(['-', '/', '*']);
    let text = match comment.starts_with("/*") {
        true => text.trim_end_matches(['*', '/']).trim(),
        false => text.trim(),
    };
    let word_end = text.find(|c: char| !c.is_ascii_alphabetic());
    let (word, rest) = text.split_at(word_end.unwrap_or(text.len()));
    let (has_colon, value) = match rest.trim_start().strip_prefix(':') {
        Some(value) if !value.starts_with("//") => (true, value.trim()),
        _ => (false, rest.trim()),
    };
    let lowercase = word.to_ascii_lowercase();
    let distance = |spelling| strsim::damerau_levenshtein(&lowercase, spelling);
    let nearest = KEYS.into_iter().min_by_key(|key| distance(key.1));
    let (key, spelling) = nearest.expect("there are keys");
    let is_exact = word == spelling && has_colon;
    if is_exact && has_own_line {
        return Ok(Comment::Annotation(Annotation { key, value, at }));
    }

    // "Each line" is prose.
    let is_near = distance(spelling) <= 1 && (has_colon || key != Key::Each);
    let is_meant = is_near && key.takes(value, &at);
    if !has_own_line {
        return match is_meant && is_exact {
            true => Err(at.error(
                "an annotation needs a line of its own",
                format!("write `-- {spelling}: {value}` above its statement"),
            )),
            false => Ok(Comment::Prose),
        };
    }
    if is_meant {
        let help = format!("write `-- {spelling}: {value}`");
        let error = at.error("this annotation is misspelt", help);
        return match key {
            Key::Name | Key::Expect => Err(error),
            _ => Ok(Comment::Doubtful(error)),
        };
    }
    if has_colon && !word.is_empty() && word == lowercase {
        let known = KEYS.map(|(_, spelling)| format!("`{spelling}`")).join(", ");
        return Ok(Comment::Doubtful(at.error(
            format!("`{word}` is not an annotation"),
            format!("use one of {known}; begin a comment with a capital letter"),
        )));
    }
    Ok(Comment::Prose)
}
