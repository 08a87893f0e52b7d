//! A procedure as the macro and the proxy get it. All its places are in range, and all its types
//! agree.

use casemate_wire::database::{Field, Signature};
use serde::{Deserialize, Serialize};

use crate::Location;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Procedure {
    pub signature: Signature,
    /// The name of a row type that it may share with others.
    pub row: Option<String>,
    /// For each parameter that is a list of records, in order, the name of its Rust type.
    pub records: Vec<String>,
    pub merge: Option<Merge>,
    /// The SQL of each sort order, as the parameter that is a choice lists them. It has no
    /// parameters.
    pub orders: Vec<String>,
    /// The names that follow `:current_` in its SQL, each once. Empty if it has no use for an
    /// identity.
    pub claims: Vec<String>,
    /// Whether it runs without an identity too, with NULL for each of `claims`.
    pub is_identity_optional: bool,
    /// There is at least one. The last, and only that, gives [`Gives::Result`].
    pub steps: Vec<Step>,
    /// Its `-- name:` line.
    pub location: Location,
}

/// The key of a look-up whose calls may run as one statement, by places in the signature.
///
/// Such a procedure has one step, which neither writes nor locks. Its only use of the key is a
/// [`Part::In`] that is not negated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Merge {
    pub parameter: usize,
    pub column: usize,
}

/// One statement.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Step {
    /// Without comments, and without its semicolon.
    pub parts: Vec<Part>,
    /// The list parameter for each of whose items it runs. Such a step does not give variables,
    /// and if it gives the result, that is `:count` or `:many`.
    pub each: Option<usize>,
    pub gives: Gives,
    pub writes: bool,
    /// Whether it is a read that locks rows, as `FOR UPDATE` does.
    pub locks: bool,
    pub outline: Outline,
    /// The line of its first word.
    pub location: Location,
}

/// What a statement's keywords show, for the checks and cautions of the command line.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outline {
    /// Whether it, or any subquery, reads from something.
    pub has_from: bool,
    /// Whether it has a WHERE of its own, on each side of any UNION.
    pub has_where: bool,
    /// Whether it has an aggregate of its own with no GROUP BY or HAVING, and so always gives a row.
    pub is_one_group: bool,
    /// The places in [`Procedure::claims`] of those that can decide which rows it reaches. They are
    /// in a WHERE, ON or HAVING of its own or of a subquery in its FROM or WITH, or in the VALUES of
    /// an INSERT that overwrites nothing.
    pub binding_claims: Vec<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Gives {
    Nothing,
    /// `-- expect: one`: it must change, or find, exactly one row.
    OneRow,
    /// `-- let:`: exactly one row, whose columns later steps can name.
    Variables(Vec<Field>),
    /// The procedure's own columns, or count. With `expects_one`, as for `OneRow` too.
    Result {
        expects_one: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Part {
    Sql(String),
    Value(Source),
    /// All of `IN (:name)` or `NOT IN (:name)`, for a list of values or for the key of a merge.
    In {
        parameter: usize,
        is_negated: bool,
    },
    /// `:order`.
    Order,
    /// The `:name IS NULL OR` of an optional filter, by the parameter's place. The rest of the filter
    /// is needed only if that has a value.
    Filter(usize),
    /// Just before the closing parenthesis of the innermost filter.
    FilterEnd,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Source {
    /// A parameter that is one value, by its place in the signature.
    Parameter(usize),
    /// A field of the record that [`Step::each`] has reached, by its place. 0 for a plain item.
    Item(usize),
    /// By its place among the variables of all steps, in their order.
    Variable(usize),
    /// By its place in [`Procedure::claims`].
    Claim(usize),
    /// `:current_timestamp`.
    Now,
}
