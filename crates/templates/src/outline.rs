//! What can be known of a template without rendering it: whether it is sound, and which others it
//! names. This and `nesting` are the only users of the engine's unstable interface.

use minijinja::machinery::ast::{Expr, Stmt};
use minijinja::machinery::{Instruction, get_compiled_template, parse};
use minijinja::{Environment, ErrorKind};

use crate::{Error, nesting};

/// An `extends`, `include`, `import` or `from`, as far as its target is written out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    /// The first of these that exists is used.
    pub choices: Vec<String>,
    /// Whether it is a mistake if none does.
    pub is_required: bool,
    /// Whether it is an `extends`.
    pub is_parent: bool,
    /// From 1.
    pub line: usize,
}

/// Checks one template's syntax, filters and tests, and tells which templates it names.
pub fn outline(name: &str, source: &str) -> Result<Vec<Reference>, Error> {
    nesting::check(name, source)?;
    let explain = |error| Error::from_engine(&error, name);
    let mut environment = Environment::new();
    crate::filters::add_to(&mut environment);
    let template = (environment.template_from_named_str(name, source)).map_err(explain)?;
    let compiled = get_compiled_template(&template);
    let unknown = [&compiled.instructions]
        .into_iter()
        .chain(compiled.blocks.values())
        .flat_map(|code| (0..).map_while(|place| Some((code.get(place)?, code.get_line(place)))))
        .filter_map(|(instruction, line)| Some((line, unknown_name(&environment, instruction)?)));
    if let Some((line, cause)) = unknown.min() {
        return Err(Error::new(cause)
            .help("use `date`, `paragraphs` or one of minijinja's own, or work the value out in the handler")
            .at(name, line));
    }
    let mut references = Vec::new();
    let tree = parse(source, name, Default::default()).map_err(explain)?;
    visit(&tree, &mut references);
    Ok(references)
}

/// The engine has no list to ask, but it looks a name up before it counts the arguments.
fn unknown_name(environment: &Environment<'_>, instruction: &Instruction<'_>) -> Option<String> {
    let state = || environment.empty_state();
    let (what, name, error) = match instruction {
        Instruction::ApplyFilter(name, ..) => {
            ("filter", name, state().apply_filter(name, &[]).err()?)
        }
        Instruction::PerformTest(name, ..) => {
            ("test", name, state().perform_test(name, &[]).err()?)
        }
        _ => return None,
    };
    matches!(
        error.kind(),
        ErrorKind::UnknownFilter | ErrorKind::UnknownTest
    )
    .then(|| format!("there is no {what} `{name}`"))
}

fn visit(statement: &Stmt<'_>, found: &mut Vec<Reference>) {
    let bodies: [&[Stmt<'_>]; 2] = match statement {
        Stmt::Extends(it) => return note(&it.name, true, true, found),
        Stmt::Include(it) => return note(&it.name, !it.ignore_missing, false, found),
        Stmt::Import(it) => return note(&it.expr, true, false, found),
        Stmt::FromImport(it) => return note(&it.expr, true, false, found),
        Stmt::ForLoop(it) => [&it.body, &it.else_body],
        Stmt::IfCond(it) => [&it.true_body, &it.false_body],
        Stmt::Template(it) => [&it.children, &[]],
        Stmt::WithBlock(it) => [&it.body, &[]],
        Stmt::SetBlock(it) => [&it.body, &[]],
        Stmt::AutoEscape(it) => [&it.body, &[]],
        Stmt::FilterBlock(it) => [&it.body, &[]],
        Stmt::Block(it) => [&it.body, &[]],
        Stmt::Macro(it) => [&it.body, &[]],
        Stmt::CallBlock(it) => [&it.macro_decl.body, &[]],
        Stmt::EmitExpr(_)
        | Stmt::EmitRaw(_)
        | Stmt::Set(_)
        | Stmt::Continue(_)
        | Stmt::Break(_)
        | Stmt::Do(_) => return,
    };
    (bodies.into_iter().flatten()).for_each(|inner| visit(inner, found));
}

fn note(target: &Expr<'_>, is_required: bool, is_parent: bool, found: &mut Vec<Reference>) {
    let items = match target {
        Expr::IfExpr(either) => {
            let branches = [&either.true_expr].into_iter().chain(&either.false_expr);
            return branches.for_each(|branch| note(branch, is_required, is_parent, found));
        }
        Expr::List(list) => &list.items,
        Expr::Tuple(tuple) => &tuple.items,
        single => std::slice::from_ref(single),
    };
    let written = |item: &Expr<'_>| Some(item.as_const()?.as_str()?.to_owned());
    let choices: Vec<_> = items.iter().filter_map(written).collect();
    if !choices.is_empty() {
        found.push(Reference {
            // A choice that is computed may be the one that exists.
            is_required: is_required && choices.len() == items.len(),
            choices,
            is_parent,
            line: target.span().start_line.into(),
        });
    }
}
