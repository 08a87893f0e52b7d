use casemate_templates::outline;

/// Each as its line and choices, with `?` if it is optional and `^` if it is a parent.
fn references(source: &str) -> Vec<String> {
    let found = outline("page.html", source).unwrap().into_iter();
    found
        .map(|it| {
            let optional = if it.is_required { "" } else { "?" };
            let parent = if it.is_parent { "^" } else { "" };
            format!("{}:{}{optional}{parent}", it.line, it.choices.join("|"))
        })
        .collect()
}

#[test]
fn names_are_found_wherever_they_are_written_out() {
    let source = "{% extends 'a' if x else 'b' %}
        {% block c %}{% for _ in x %}{% else %}{% include 'c' ignore missing %}{% endfor %}{% endblock %}
        {% macro d() %}{% call e() %}{% import 'd' as d %}{% endcall %}{% endmacro %}
        {% if x %}{% elif y %}{% set z %}{% from 'e' import e %}{% endset %}{% endif %}
        {% with %}{% filter upper %}{% include ['f', 'g'] %}{% endfilter %}{% endwith %}
        {% include [x, 'h'] %}{% include x %}{% include 'i/' ~ x %}
        {# {% include 'j' %} #}{% raw %}{% include 'k' %}{% endraw %}";
    let expected = ["1:a^", "1:b^", "2:c?", "3:d", "4:e", "5:f|g", "6:h?"];
    assert_eq!(references(source), expected);
}

#[test]
fn mistakes_are_found_with_their_lines() {
    let cases = [
        ("\n{% if x %}\n{% endfor %}", 3, "syntax error"),
        ("\n{{ x|uper }}", 2, "no filter `uper`"),
        (
            "{% block a %}\n{{ x is od }}{% endblock %}",
            2,
            "no test `od`",
        ),
        ("{% filter shout %}{% endfilter %}", 1, "no filter `shout`"),
    ];
    for (source, line, cause) in cases {
        let error = outline("page.html", source).unwrap_err();
        assert_eq!(error.place, Some(("page.html".into(), Some(line))));
        assert!(error.cause.contains(cause), "{error}");
    }
    let pasted = outline("page.html", "{{\u{a0}x }}").unwrap_err();
    assert!(pasted.help.unwrap().contains("no-break space"));
    assert!(references("{{ x|tojson|urlencode|d is not defined }}").is_empty());
}

#[test]
fn whatever_passes_the_check_compiles_and_nothing_panics() {
    let pieces = "{{ ~ }}~{% ~ %}~{% if x %}~{% endif %}~{% elif x %}~{% set y %}~{% endset %}~\
        {% for x in x %}~{% endfor %}~{% include 'a' %}~{{ x }}~x~(~)~[~]~,~|~upper~'a'~=~+~\n~é";
    let pieces: Vec<_> = pieces.split('~').collect();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..3000 {
        let length = random.usize(1..8);
        let source: String = (0..length)
            .map(|_| pieces[random.usize(..pieces.len())])
            .collect();
        if outline("page.html", &source).is_ok() {
            let set = crate::set_of(&[("page.html", &source)]).expect(&source);
            let _ = set.render("page.html", &serde_json::json!({"x": [[1]]}));
        }
    }
}
