use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::{Error, Named, Settings, Tree, is_template};

/// A tree, and a service `shop`.
pub(crate) struct Scene {
    _parent: TempDir,
    settings: Settings,
}

impl Scene {
    pub(crate) fn of(files: &[(&str, &str)]) -> Self {
        let parent = tempfile::tempdir().unwrap();
        let settings = Settings {
            directory: parent.path().join("mes modèles"),
            shown_as: "templates".to_owned(),
            vars: r#"{"title": "Shop"}"#.to_owned(),
            grants: Default::default(),
            error_pages: Default::default(),
            only_check: false,
        };
        fs::create_dir(&settings.directory).unwrap();
        let scene = Self {
            _parent: parent,
            settings,
        };
        (files.iter()).for_each(|(name, text)| scene.write(name, text));
        scene
    }

    fn path(&self, name: &str) -> PathBuf {
        self.settings.directory.join(name)
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    pub(crate) fn grant(mut self, name: &str) -> Self {
        let grants = self.settings.grants.entry("shop".into()).or_default();
        grants.push(named(name));
        self
    }

    pub(crate) fn page(mut self, status: Option<u16>, name: &str) -> Self {
        self.settings.error_pages.insert(status, named(name));
        self
    }

    pub(crate) fn read(&self) -> Result<Tree, Error> {
        Tree::read(&self.settings)
    }

    fn sent(&self) -> Vec<String> {
        let share = self.read().unwrap().share_of(Some("shop"));
        share.templates.into_keys().collect()
    }

    #[track_caller]
    fn refused(&self, expected: &[&str]) -> String {
        let error = self.read().map(drop).unwrap_err().to_string();
        for words in expected {
            assert!(error.contains(words), "no {words:?} in:\n{error}");
        }
        error
    }
}

fn named(name: &str) -> Named {
    let (name, location) = (name.to_owned(), "casemate.toml:7".to_owned());
    Named { name, location }
}

#[test]
fn a_share_is_the_grants_and_what_they_lead_to() {
    let scene = Scene::of(&[
        ("a.html", "{% extends 'base.html' %}"),
        ("base.html", "{% include ['no', 'nav.html', 'b.html'] %}"),
        (
            "nav.html",
            "{% include 'nav.html' %}{% include 'no' ignore missing %}",
        ),
        ("mail/deep/hi.txt", "{% include name %}"),
        ("mailbox.html", ""),
        ("b.html", "{% extends 'base.html' %}"),
    ]);
    let scene = scene.grant("a.html").grant("mail/");
    let expected = ["a.html", "base.html", "mail/deep/hi.txt", "nav.html"];
    assert_eq!(scene.sent(), expected);
    let tree = scene.read().unwrap();
    let granted = Vec::from_iter(tree.share_of(Some("shop")).granted);
    assert_eq!(granted, ["a.html", "mail/deep/hi.txt"]);
    for other in [None, Some("other")] {
        assert_eq!(tree.share_of(other), Default::default());
    }
}

#[test]
fn every_mistake_is_reported_at_once_with_its_place() {
    let scene = Scene::of(&[
        ("a.html", "\n{% if %}"),
        (
            "b.html",
            "{% include 'a.html' %}\n\n{% include 'nav.html' %}",
        ),
        ("c.html", "{% extends 'd.html' %}"),
        ("d.html", "\n{% extends 'c.html' %}"),
        ("e.html", "{% extends 'c.html' %}"),
        ("parts/nav.html", "{{ x|shout }}"),
    ]);
    let scene = scene.grant("a.htlm").grant("parts").grant("mail/");
    let error = scene.page(Some(404), "gone.txt").refused(&[
        "--> templates/a.html:2",
        "`nav.html` in templates\n  --> templates/b.html:3\nhelp: did you mean `parts/nav.html`?",
        "and so itself\n  --> templates/c.html:1",
        "and so itself\n  --> templates/d.html:2",
        "no filter `shout`\n  --> templates/parts/nav.html:1",
        "--> casemate.toml:7\nhelp: did you mean `a.html`?",
        "did you mean `parts/`?",
        "no template under `mail/`",
        "no template `gone.txt`",
    ]);
    assert_eq!(error.matches("-->").count(), 9, "{error}");
}

#[test]
fn the_report_is_bounded() {
    let scene = Scene::of(&[]);
    (100..400).for_each(|number| scene.write(&format!("{number}.html"), "{{"));
    let error = scene.refused(&["and 288 more, at templates/112.html:1, "]);
    assert!(error.lines().count() < 40 && !error.contains("399"));
}

#[test]
fn a_tree_saved_on_windows_is_the_same_tree() {
    let clean = Scene::of(&[("é/a b.html", "one\n{{ x }}\n")]);
    let saved = Scene::of(&[("é/a b.html", "\u{feff}one\r\n{{ x }}\r\n")]);
    let leftovers = "a.html~ .a.html.swp #a.html# a.html.BAK Thumbs.db .git/x a:Zone.Identifier";
    for name in leftovers.split(' ') {
        assert!(!is_template(Path::new(name)), "{name}");
        saved.write(name, "{{");
    }
    assert_eq!(saved.read().unwrap(), clean.read().unwrap());
}

#[test]
fn other_encodings_are_named() {
    let cases: [(&[u8], &str); 5] = [
        (b"\xff\xfe<\0p\0", "UTF-16"),
        (b"\xfe\xff\0<\0p", "UTF-16"),
        (b"<\0p\0", "UTF-16"),
        (b"\ncaf\xe9", "Latin-1 or Windows-1252\n  --> templates/a:2"),
        (b"\x89PNG\0", "not text"),
    ];
    for (bytes, expected) in cases {
        let scene = Scene::of(&[]).grant("a");
        scene.write("a", bytes);
        assert_eq!(scene.refused(&[expected]).matches("-->").count(), 1);
    }
}

#[test]
fn links_stay_inside_and_loops_are_harmless() {
    let scene = Scene::of(&[("in/a.html", ""), ("../secret", "")]).grant("in/");
    for (link, target) in [("b.html", "a.html"), ("up", ".."), ("self", "self")] {
        symlink(target, scene.path("in").join(link)).unwrap();
    }
    assert_eq!(scene.sent(), ["in/a.html", "in/b.html"]);
    for (link, target) in [("out", "../secret"), ("above", ".."), ("lost", "nothing")] {
        symlink(target, scene.path(link)).unwrap();
        scene.refused(&[&format!("or to nothing\n  --> templates/{link}")]);
    }
}

#[test]
fn a_tree_has_limits() {
    let large = "x".repeat(1 << 20);
    Scene::of(&[("a", &(large.clone() + "x"))]).refused(&["over 1 MiB"]);
    Scene::of(&[(&("d/".repeat(17) + "a"), "")]).refused(&["16 deep"]);
    let scene = Scene::of(&[]);
    (0..9).for_each(|name| scene.write(&name.to_string(), &large));
    scene.refused(&["more than 8 MiB"]);

    let scene = Scene::of(&[("5/a", "")]);
    for level in 0..5 {
        fs::create_dir(scene.path(&level.to_string())).unwrap();
        for link in 0..10 {
            let link = scene.path(&format!("{level}/{link}"));
            symlink(format!("../{}", level + 1), link).unwrap();
        }
    }
    scene.refused(&["more than 10000 files"]);

    let mut scene = Scene::of(&[("a", "")]);
    scene.settings.vars = format!(r#"{{"a": "{}"}}"#, large.repeat(16));
    scene.refused(&["too large"]);
}

#[test]
fn error_pages_are_rendered_for_every_peer() {
    let scene = Scene::of(&[
        (
            "any.html",
            "{{ status }} {{ reason }} at {% include 'title' %}",
        ),
        ("title", "{{ vars.title }}"),
        ("404.html", "Gone"),
    ]);
    let scene = scene.page(None, "any.html").page(Some(404), "404.html");
    let share = scene.read().unwrap().share_of(None);
    assert!(share.templates.is_empty() && share.vars.is_empty());
    assert_eq!(share.error_pages.0[&404], "Gone");
    assert_eq!(share.error_pages.0[&503], "503 Service Unavailable at Shop");

    scene.write("title", "\n{{ user }}");
    scene.write("404.html", "{{ 'x' * 200000 }}");
    let error = scene.refused(&["`user` is undefined\n  --> templates/title:2", "128 KiB"]);
    assert_eq!(error.matches("-->").count(), 2);
}
