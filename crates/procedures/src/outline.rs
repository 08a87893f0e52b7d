//! What a statement's clauses show of the rows that it reaches. It goes by keywords and
//! parentheses, so it finds slips, and proves nothing.

use crate::Outline;
use crate::lexer::{Class, Token};
use crate::statement::has;

const AGGREGATES: &str = "any_value array_agg avg bit_and bit_or bit_xor bool_and bool_or count \
    every group_concat json_agg json_arrayagg json_group_array json_group_object json_object_agg \
    json_objectagg jsonb_agg jsonb_object_agg max min stddev string_agg sum total variance";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Clause {
    /// Where a subquery gives the statement its rows: WITH, FROM, or before any clause.
    Source,
    On,
    /// WHERE or HAVING.
    Condition,
    /// The rows of an INSERT.
    Values,
    Other,
}

/// The statement, or what is in one pair of parentheses.
#[derive(Clone, Copy)]
struct Level {
    clause: Clause,
    /// If not, it is only a part of the clause around it, even if it is a subquery.
    has_clauses: bool,
    is_insert: bool,
}

const QUERY: Level = Level {
    clause: Clause::Source,
    has_clauses: true,
    is_insert: false,
};

/// `verb` is the place of the statement's own, and `claims` has all that `words` name.
pub(crate) fn read(
    words: &[Token<'_>],
    depths: &[usize],
    verb: usize,
    claims: &[String],
) -> Outline {
    let is_union = |place: &usize| depths[*place] <= depths[verb] && is_at(words, *place, "UNION");
    let mut bounds = vec![verb];
    bounds.extend((verb..words.len()).filter(is_union));
    bounds.push(words.len());
    let arms = || (bounds.windows(2)).map(|at| (&words[at[0]..at[1]], &depths[at[0]..at[1]]));
    Outline {
        has_from: (0..words.len())
            .any(|place| is_from(words, place) || is_at(words, place, "TABLE")),
        has_where: arms().all(|(words, depths)| outer(words, depths, "WHERE").is_some()),
        is_one_group: arms().any(|(words, depths)| is_one_group(words, depths)),
        binding_claims: binding_claims(words, claims),
    }
}

fn binding_claims(words: &[Token<'_>], claims: &[String]) -> Vec<usize> {
    // The row that these overwrite may be anyone's.
    let overwrites: [&[&str]; 3] = [&["DO", "UPDATE"], &["KEY", "UPDATE"], &["OR", "REPLACE"]];
    let is_plain = !(0..words.len()).any(|at| overwrites.iter().any(|own| has(words, at, own)));
    let (mut level, mut around, mut found) = (QUERY, Vec::new(), Vec::new());
    for (place, word) in words.iter().enumerate() {
        if word.text == "(" {
            around.push(level);
            match level.clause {
                Clause::Source => level = QUERY,
                _ => level.has_clauses = false,
            }
        } else if word.text == ")" {
            level = around.pop().unwrap_or(level);
        } else if word.class == Class::Parameter {
            let binds = matches!(level.clause, Clause::On | Clause::Condition)
                || (level.clause == Clause::Values && is_plain);
            let name = word.text.strip_prefix(":current_").filter(|_| binds);
            found.extend(claims.iter().position(|claim| Some(&**claim) == name));
        } else if level.has_clauses {
            level.is_insert |= level.clause == Clause::Source && is_at(words, place, "INSERT");
            level.clause = begun(words, place, level).unwrap_or(level.clause);
        }
    }
    found.sort_unstable();
    found.dedup();
    found
}

/// The clause that begins at `place`, if one does.
fn begun(words: &[Token<'_>], place: usize, level: Level) -> Option<Clause> {
    let is = |keywords: &[&str]| keywords.iter().any(|own| is_at(words, place, own));
    let precedes = |next: &[&str]| words.get(place + 1).is_some_and(|own| own.is_among(next));
    let is_source = level.clause == Clause::Source;
    if is(&["WHERE", "HAVING"]) {
        Some(Clause::Condition)
    } else if is(&["ON"]) {
        let joins =
            (is_source || level.clause == Clause::On) && !precedes(&["CONFLICT", "DUPLICATE"]);
        Some(if joins { Clause::On } else { Clause::Other })
    } else if is_from(words, place)
        || is(&["JOIN", "UNION", "INTERSECT", "EXCEPT"])
        || (level.clause == Clause::On && is(&[","]))
    {
        Some(Clause::Source)
    } else if is(&["VALUES", "SET"]) && level.is_insert && is_source {
        Some(Clause::Values)
    } else {
        let is_other = is(&["SELECT", "VALUES", "SET", "RETURNING", "LIMIT", "MATCHED"])
            || (is(&["GROUP", "ORDER"]) && precedes(&["BY"]));
        is_other.then_some(Clause::Other)
    }
}

/// `words` are one side of any UNION.
fn is_one_group(words: &[Token<'_>], depths: &[usize]) -> bool {
    let find = |keyword| outer(words, depths, keyword);
    let is_grouped = find("HAVING").is_some()
        || (0..words.len())
            .any(|at| has(words, at, &["GROUP", "BY"]) && depths[at] == level(words, depths));
    let start = find("SELECT").map_or(words.len(), |select| select + 1);
    let mut subquery = None;
    let is_aggregate = |place: usize| {
        subquery = subquery.filter(|depth| depths[place] >= *depth);
        if words[place].is_among(&["SELECT", "WITH"]) && words[place - 1].text == "(" {
            subquery.get_or_insert(depths[place]);
        }
        let is_call = |name| has(words, place, &[name, "("]);
        subquery.is_none() && AGGREGATES.split(' ').any(is_call)
    };
    !is_grouped && (start..words.len()).any(is_aggregate)
}

/// The place of a keyword of the first SELECT's own, and not of a subquery's.
fn outer(words: &[Token<'_>], depths: &[usize], keyword: &str) -> Option<usize> {
    let level = level(words, depths);
    (0..words.len()).find(|place| depths[*place] == level && is_at(words, *place, keyword))
}

/// The depth of the verb, which may be in parentheses.
fn level(words: &[Token<'_>], depths: &[usize]) -> usize {
    let verb = (words.iter()).position(|word| !word.is_among(&["UNION", "ALL", "DISTINCT", "("]));
    verb.map_or(0, |verb| depths[verb])
}

fn is_from(words: &[Token<'_>], place: usize) -> bool {
    is_at(words, place, "FROM") && !(place > 0 && words[place - 1].is_among(&["DISTINCT"]))
}

/// After a dot, a keyword is a column's name.
fn is_at(words: &[Token<'_>], place: usize, keyword: &str) -> bool {
    words[place].is_among(&[keyword]) && !(place > 0 && words[place - 1].text == ".")
}
