//! [`context!`](crate::context), and what it is made of.

use serde::ser::{Serialize, SerializeMap, Serializer};

/// Names the values for a template. `name` alone is short for `name => name`.
///
/// Each value is anything that serde can serialize. It is borrowed, and not read until the template
/// is rendered. The result can itself be a value in another.
///
/// ```
/// # let templates = || -> casemate::Result<()> {
/// # let templates = casemate::templates()?;
/// use casemate::context;
///
/// let entries = vec!["one", "two"];
/// let values = context! { entries, count => entries.len(), user => context! { name => "Ada" } };
/// let page = templates.render("page.html", values)?;
/// # Ok(())
/// # };
/// ```
#[macro_export]
macro_rules! context {
    ($($name:ident $(=> $value:expr)?),* $(,)?) => {
        // Only struct literals and `&`, so that a `let` keeps the values' temporaries alive.
        $crate::__private::Named { entries: $crate::__entries!($($name $(=> $value)?,)*) }
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __entries {
    () => { () };
    ($name:ident, $($rest:tt)*) => { $crate::__entries!($name => $name, $($rest)*) };
    ($name:ident => $value:expr, $($rest:tt)*) => {
        $crate::__private::Entry {
            name: ::core::stringify!($name),
            value: &$value,
            rest: $crate::__entries!($($rest)*),
        }
    };
}

/// Serializes as a map.
#[derive(Clone, Copy)]
pub struct Named<E> {
    /// An [`Entry`], or `()`.
    pub entries: E,
}

/// One value, and those after it.
#[derive(Clone, Copy)]
pub struct Entry<V, E> {
    /// As it was written.
    pub name: &'static str,
    /// A reference.
    pub value: V,
    /// An [`Entry`], or `()`.
    pub rest: E,
}

trait Entries {
    fn add_to<M: SerializeMap>(&self, map: &mut M) -> Result<(), M::Error>;
}

impl Entries for () {
    fn add_to<M: SerializeMap>(&self, _: &mut M) -> Result<(), M::Error> {
        Ok(())
    }
}

impl<V: Serialize, E: Entries> Entries for Entry<V, E> {
    fn add_to<M: SerializeMap>(&self, map: &mut M) -> Result<(), M::Error> {
        map.serialize_entry(self.name.trim_start_matches("r#"), &self.value)?;
        self.rest.add_to(map)
    }
}

impl<E: Entries> Serialize for Named<E> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        self.entries.add_to(&mut map)?;
        map.end()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn values_are_borrowed_named_and_nested() {
        let (list, r#type) = (vec![1, 2], "a");
        let values = context! {
            list,
            r#type,
            count => list.len() + 1,
            inner => context! { text => r#type.to_uppercase(), none => context! {} },
        };
        let expected = r#"{"list":[1,2],"type":"a","count":3,"inner":{"text":"A","none":{}}}"#;
        assert_eq!(serde_json::to_string(&values).unwrap(), expected);
        assert_eq!(list.len(), 2);
    }
}
