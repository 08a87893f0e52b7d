//! Which SELECTs may merge: those whose rows for many keys are just the rows for each key, and say
//! which key they are for. Aggregates are the catalog's to find, with the engine's help.

use std::ops::ControlFlow;

use casemate_procedures::{Merge, Part, Procedure};
use casemate_wire::database::Engine;
use sqlparser::ast::{
    BinaryOperator, Distinct, Expr, GroupByExpr, Ident, InTarget, Query, Select, SelectItem,
    SetExpr, Statement, Visit, Visitor,
};
use sqlparser::dialect::{Dialect, MySqlDialect, PostgreSqlDialect, SQLiteDialect};
use sqlparser::parser::Parser;

/// How the key, and every other parameter, are spelt for the parser.
const KEY: &str = ":key";
const OTHER: &str = ":other";

/// Callers who share a statement would share what these give, which may be meant as a secret.
const RANDOM: [&str; 14] = [
    "gen_random_bytes",
    "gen_random_uuid",
    "gen_salt",
    "rand",
    "random",
    "random_bytes",
    "random_normal",
    "randomblob",
    "sys_guid",
    "uuid",
    "uuid_generate_v4",
    "uuid_short",
    "uuidv4",
    "uuidv7",
];

/// The error is the reason why not.
pub(crate) fn check(procedure: &Procedure, merge: Merge, engine: Engine) -> Result<(), String> {
    let dialect: &dyn Dialect = match engine {
        Engine::Sqlite => &SQLiteDialect {},
        Engine::Postgres => &PostgreSqlDialect {},
        Engine::Mysql => &MySqlDialect {},
    };
    let check_with = |order| check_text(procedure, merge, dialect, &spell(procedure, merge, order));
    (0..procedure.orders.len().max(1)).try_for_each(check_with)
}

fn spell(procedure: &Procedure, merge: Merge, order: usize) -> String {
    let spell = |part: &Part| match *part {
        Part::Sql(ref text) => text.clone(),
        Part::Order => procedure.orders[order].clone(),
        Part::Value(_) => OTHER.to_owned(),
        Part::Filter(_) => format!("{OTHER} IS NULL OR"),
        Part::FilterEnd => String::new(),
        Part::In { parameter, .. } if parameter == merge.parameter => format!(" IN ({KEY})"),
        Part::In { .. } => format!(" IN ({OTHER})"),
    };
    procedure.steps[0].parts.iter().map(spell).collect()
}

fn check_text(
    procedure: &Procedure,
    merge: Merge,
    dialect: &dyn Dialect,
    sql: &str,
) -> Result<(), String> {
    let statements = Parser::parse_sql(dialect, sql)
        .map_err(|error| format!("its shape cannot be checked: {error}"))?;
    let [Statement::Query(query)] = &statements[..] else {
        return Err("it is not a SELECT".to_owned());
    };
    let select = plain_select(query)?;
    if let ControlFlow::Break(reason) = query.visit(&mut Functions { depth: 0 }) {
        return Err(reason.to_owned());
    }

    let key = &procedure.signature.parameters[merge.parameter].name;
    let column = &procedure.signature.columns[merge.column].name;
    let tested = select.selection.as_ref().and_then(tested_column);
    let tested = tested.ok_or_else(|| {
        format!("its WHERE needs `{column} IN (:{key})`, joined to the rest only by AND")
    })?;
    match is_returned_as(select, tested, column) {
        true => Ok(()),
        false => Err(format!(
            "the column before `IN (:{key})` must be returned as `{column}`, spelt the same way"
        )),
    }
}

fn plain_select(query: &Query) -> Result<&Select, &'static str> {
    let SetExpr::Select(select) = &*query.body else {
        return Err("it is not a single SELECT");
    };
    if query.limit_clause.is_some() || query.fetch.is_some() {
        return Err("it has a LIMIT");
    }
    if matches!(select.distinct, Some(Distinct::On(_))) {
        return Err("it has DISTINCT ON");
    }
    let is_ungrouped = matches!(&select.group_by, GroupByExpr::Expressions(by, _) if by.is_empty());
    if !is_ungrouped || select.having.is_some() {
        return Err("it has GROUP BY or HAVING");
    }
    Ok(select)
}

/// The column of `column IN (:key)`, if every row must pass that test.
fn tested_column(condition: &Expr) -> Option<&[Ident]> {
    match condition {
        Expr::Nested(inner) => tested_column(inner),
        Expr::BinaryOp {
            left,
            op: BinaryOperator::And,
            right,
        } => tested_column(left).or_else(|| tested_column(right)),
        Expr::In {
            expr,
            target: InTarget::List(list),
            negated: false,
            ..
        } if matches!(&list[..], [only] if only.to_string() == KEY) => path(expr),
        _ => None,
    }
}

fn is_returned_as(select: &Select, tested: &[Ident], name: &str) -> bool {
    let is_named = |ident: &Ident| ident.value.eq_ignore_ascii_case(name);
    let ends_in_name = |path: &[Ident]| path.last().is_some_and(is_named);
    // With several tables, `x` and `t.x` can be different columns.
    let has_one_table = matches!(&select.from[..], [only] if only.joins.is_empty());
    let returned = select.projection.iter().find_map(|item| match item {
        SelectItem::ExprWithAlias { expr, alias } if is_named(alias) => Some(expr),
        SelectItem::UnnamedExpr(expr) if path(expr).is_some_and(ends_in_name) => Some(expr),
        _ => None,
    });
    let Some(returned) = returned else {
        // The catalog found a column of this name, so it comes from a `*`.
        return has_one_table && ends_in_name(tested);
    };
    path(returned).is_some_and(|returned| {
        let mut parts = returned.iter().rev().zip(tested.iter().rev());
        (has_one_table || returned.len() == tested.len())
            && parts.all(|(a, b)| a.value.eq_ignore_ascii_case(&b.value))
    })
}

/// `x` or `t.x`.
fn path(expr: &Expr) -> Option<&[Ident]> {
    match expr {
        Expr::Identifier(ident) => Some(std::slice::from_ref(ident)),
        Expr::CompoundIdentifier(idents) => Some(idents),
        _ => None,
    }
}

struct Functions {
    /// 1 in the outer query.
    depth: usize,
}

impl Visitor for Functions {
    type Break = &'static str;

    fn pre_visit_query(&mut self, _: &Query) -> ControlFlow<Self::Break> {
        self.depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &Query) -> ControlFlow<Self::Break> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<Self::Break> {
        let function = match expr {
            Expr::Function(function) => function,
            // The parser has it bind tighter than AND, and MySQL looser.
            Expr::BinaryOp {
                op: BinaryOperator::Xor,
                ..
            } if self.depth == 1 => return ControlFlow::Break("it has XOR"),
            _ => return ControlFlow::Continue(()),
        };
        let name = function.name.0.last().and_then(|part| part.as_ident());
        let name = name.map_or(String::new(), |name| name.value.to_lowercase());
        if self.depth == 1 && function.over.is_some() {
            ControlFlow::Break("it has a window function")
        } else if self.depth == 1 && name == "rownum" {
            ControlFlow::Break("it has ROWNUM, which can act as a LIMIT")
        } else if RANDOM.contains(&&*name) {
            ControlFlow::Break("it makes random values, which its callers would share")
        } else {
            ControlFlow::Continue(())
        }
    }
}
