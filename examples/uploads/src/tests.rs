use std::fs;

use casemate::axum::http::Request;
use casemate::testing::{Response, Service, Site};

const END: &str = "--boundary--\r\n";

/// Each has an empty directory of its own.
fn uploads() -> Service {
    Site::at("../../config/demo.toml").serve("uploads", super::app)
}

fn part(name: &str, content: &str) -> String {
    let head = format!("Content-Disposition: form-data; name=\"file\"; filename=\"{name}\"");
    format!("--boundary\r\n{head}\r\n\r\n{content}\r\n")
}

fn post(uploads: &Service, body: String) -> Response {
    let kind = "multipart/form-data; boundary=boundary";
    let request = Request::post("/uploads").header("content-type", kind);
    uploads.send(request.body(body).unwrap())
}

/// What each file holds, in alphabetical order.
fn kept(uploads: &Service) -> Vec<String> {
    let files = fs::read_dir(uploads.directory("uploads")).unwrap();
    let read = files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap());
    let mut contents: Vec<_> = read.collect();
    contents.sort();
    contents
}

#[test]
fn files_with_one_name_are_all_kept() {
    let uploads = uploads();
    let body = part("a.txt", "one") + &part("a.txt", "two") + END;
    assert_eq!(post(&uploads, body).status(), 303);
    assert_eq!(kept(&uploads), ["one", "two"]);
    assert!(uploads.get("/uploads").text().contains("a.txt"));
}

#[test]
fn a_broken_upload_leaves_nothing() {
    let uploads = uploads();
    let body = part("a.txt", "whole") + &part("b.txt", "cut sh");
    assert_eq!(post(&uploads, body).status(), 400);
    assert!(kept(&uploads).is_empty());
}

#[test]
fn only_the_content_of_files_may_be_large() {
    let uploads = uploads();
    let large = "x".repeat(9 << 20);
    let long_name = part(&large[..70_000], "x") + END;
    assert_eq!(post(&uploads, long_name).status(), 400);

    let files = part("small", "x").repeat(49) + &part("large", &large) + END;
    assert_eq!(post(&uploads, files).status(), 303);
    assert!(kept(&uploads).contains(&large));
}

#[test]
fn an_empty_input_is_no_file() {
    let uploads = uploads();
    assert_eq!(post(&uploads, part("", "") + END).status(), 303);
    assert!(kept(&uploads).is_empty());
}

#[test]
fn an_upload_and_the_page_have_at_most_50_files() {
    let uploads = uploads();
    let many = |count| part("old.txt", "").repeat(count) + END;
    assert_eq!(post(&uploads, many(51)).status(), 413);
    assert_eq!(post(&uploads, many(50)).status(), 303);
    post(&uploads, part("new.txt", "") + END);

    let page = uploads.get("/uploads").text();
    assert_eq!(page.matches("href=\"/files/").count(), 50);
    assert!(page.contains("new.txt"));
}

#[test]
fn a_name_is_changed_only_as_far_as_it_must_be() {
    assert_eq!(super::safe_name("Zoë’s 中 (1).txt"), "Zoë’s 中 (1).txt");
    assert_eq!(super::safe_name("../a\\b\0\u{202e}"), ".._a_b__");
    let long = "中".repeat(100) + ".txt";
    assert_eq!(super::safe_name(&long), "中".repeat(65) + ".txt");
}
