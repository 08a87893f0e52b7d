use serde_json::json;

use crate::{page, render, set_of};

#[test]
fn every_extension_but_txt_and_json_escapes_for_html() {
    let shown = |name| render(&[(name, "{{ x }}")], &json!({"x": "<\">"})).unwrap();
    for name in ["a.html", "a.svg", "a", "a.js", "a.txt.j2", "a.txt/b", "txt"] {
        assert_eq!(shown(name), "&lt;&quot;&gt;", "{name}");
    }
    assert_eq!(shown("a.txt"), "<\">");
    assert_eq!(shown("a.json"), r#""<\">""#);
}

#[test]
fn a_page_escapes_in_all_that_it_includes() {
    for part in ["part.txt", "part.json"] {
        let files = [("page.html", "{% include part %}"), (part, "{{ x }}")];
        let context = json!({"x": "<b>", "part": part});
        assert_eq!(render(&files, &context).unwrap(), "&lt;b&gt;");
    }
}

#[test]
fn vars_and_the_filters_for_scripts_and_links_work() {
    let context = json!({"x": "</script>", "q": "a b&c"});
    let source = "{{ vars.title }} {{ x|tojson }} {{ q|urlencode }}";
    let expected = r#"A &amp; B "\u003c/script\u003e" a%20b%26c"#;
    assert_eq!(page(source, &context).unwrap(), expected);
    for indent in ["2", "true", "indent=2"] {
        let source = format!("{{{{ [1]|tojson({indent}) }}}}");
        assert_eq!(page(&source, &()).unwrap(), "[\n  1\n]");
    }
}

#[test]
fn a_misspelt_variable_can_be_tested_and_not_printed() {
    let source = "{% if nmae %}yes{% endif %}{{ nmae|default('no') }}";
    assert_eq!(page(source, &()).unwrap(), "no");
    let files = [
        ("page.html", "{% include 'part.html' %}"),
        ("part.html", "\n\n{{ user.nmae }}"),
    ];
    let error = render(&files, &json!({"user": {}})).unwrap_err();
    let expected = "template part.html:3: `user.nmae` is undefined";
    assert!(error.to_string().starts_with(expected), "{error}");
    assert!(!error.is_denied());
}

#[test]
fn a_template_that_only_came_along_is_denied() {
    let set = set_of(&[("page.html", ""), ("base.html", "")]).unwrap();
    for name in ["base.html", "absent.html"] {
        assert!(set.render(name, &()).unwrap_err().is_denied());
    }
}

#[test]
fn no_error_quotes_the_context() {
    let context = json!({"s": "hunter2", "n": 987654321, "m": {"hunter2": 1}, "f": "%hunter2 %Z"});
    let mistakes = [
        "{{ n // 0 }}",
        "{{ n ** n }}",
        "{{ s + n }}",
        "{{ s|int }}",
        "{{ s|float }}",
        "{{ m[s].x.y }}",
        "{{ vars[s] }}",
        "{{ s.x() }}",
        "{{ s() }}",
        "{{ f|format(s) }}",
        "{{ '%d'|format(s) }}",
        "{{ '%c'|format(n) }}",
        "{{ [1]|map(s)|list }}",
        "{{ [1]|select(s)|list }}",
        "{{ [1]|sort(**m) }}",
        "{{ range(n) }}",
        "{% macro a() %}{% endmacro %}{{ a(**m) }}",
        "{% set a, b = s %}",
        "{% include s %}",
        "{% include [s, s] %}",
        "{% extends s %}",
        "{% autoescape s %}{% endautoescape %}",
    ];
    for source in mistakes {
        let error = page(source, &context).expect_err(source);
        let shown = format!("{error} {error:?}");
        assert!(shown.contains("page.html:1"), "{source}: {shown}");
        let quotes = shown.contains("hunter2") || shown.contains("987654321");
        assert!(!quotes, "{source}: {shown}");
    }
}

#[test]
fn nor_does_a_context_that_cannot_be_serialized() {
    struct Refuses;
    impl serde::Serialize for Refuses {
        fn serialize<S: serde::Serializer>(&self, _: S) -> Result<S::Ok, S::Error> {
            Err(serde::ser::Error::custom("hunter2"))
        }
    }
    let error = page("{{ x }}", &Refuses).unwrap_err();
    assert!(!format!("{error} {error:?}").contains("hunter2"));
}

#[test]
fn a_timestamp_or_a_date_is_formatted() {
    let context = json!({"at": "2030-01-31T23:05:00.25Z", "on": "2030-02-03", "x": "secret"});
    let source = "{{ at|date }} {{ at|date('%-d %B, %H:%M') }} {{ on|date('%a') }}";
    assert_eq!(
        page(source, &context).unwrap(),
        "2030-01-31 31 January, 23:05 Sun"
    );
    for mistake in [
        "x|date",
        "on|date('%H')",
        "at|date('%')",
        "at|date('%F', x)",
    ] {
        let error = page(&format!("{{{{ {mistake} }}}}"), &context).unwrap_err();
        assert!(!error.to_string().contains("secret"), "{error}");
    }
}

#[test]
fn paragraphs_end_at_blank_lines_and_stay_text() {
    let context = json!({"x": "\n<b>\r\nb\r\n \r\n\n c\n"});
    let source = "{% for p in x|paragraphs %}[{{ p }}]{% endfor %}";
    assert_eq!(page(source, &context).unwrap(), "[&lt;b&gt;\nb][ c]");
}
