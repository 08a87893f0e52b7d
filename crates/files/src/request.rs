//! All of a request that its answer depends on, however it was delivered.

use std::borrow::Cow;

use casemate_route::Head;

/// A field's value. Its lines are joined with commas, so a field that may come only once is invalid
/// if it comes twice.
pub(crate) type Field<'a> = Option<Cow<'a, [u8]>>;

#[derive(Default)]
pub(crate) struct Request<'a> {
    pub method: &'a str,
    pub host: &'a str,
    pub path: &'a str,
    pub query: Option<&'a [u8]>,
    pub fields: Fields<'a>,
}

#[derive(Default)]
pub(crate) struct Fields<'a> {
    pub accept: Field<'a>,
    pub accept_encoding: Field<'a>,
    pub if_match: Field<'a>,
    pub if_none_match: Field<'a>,
    pub if_modified_since: Field<'a>,
    pub if_unmodified_since: Field<'a>,
    pub if_range: Field<'a>,
    pub range: Field<'a>,
}

impl<'a> Request<'a> {
    pub(crate) fn of(head: &Head<'a>) -> Self {
        Self {
            method: head.method,
            host: head.host,
            path: head.path,
            query: head.query(),
            fields: head.each_field().collect(),
        }
    }
}

impl<'a> FromIterator<(&'a [u8], &'a [u8])> for Fields<'a> {
    fn from_iter<I: IntoIterator<Item = (&'a [u8], &'a [u8])>>(lines: I) -> Self {
        let mut fields = Self::default();
        for (name, value) in lines {
            let known = [
                ("accept", &mut fields.accept),
                ("accept-encoding", &mut fields.accept_encoding),
                ("if-match", &mut fields.if_match),
                ("if-none-match", &mut fields.if_none_match),
                ("if-modified-since", &mut fields.if_modified_since),
                ("if-unmodified-since", &mut fields.if_unmodified_since),
                ("if-range", &mut fields.if_range),
                ("range", &mut fields.range),
            ];
            let mut known = known.into_iter();
            match known.find(|(known, _)| name.eq_ignore_ascii_case(known.as_bytes())) {
                Some((_, Some(earlier))) => earlier.to_mut().extend(b", ".iter().chain(value)),
                Some((_, field)) => *field = Some(value.into()),
                None => {}
            }
        }
        fields
    }
}
