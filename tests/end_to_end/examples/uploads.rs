//! What is uploaded comes back from the static service.

use std::fs;
use std::path::{Path, PathBuf};

use super::start;
use crate::harness::{Site, request, tests, wait_until};

tests! {
    a_whole_file_comes_back_whatever_its_name_and_a_broken_one_leaves_nothing,
}

const STORAGE: &str = "state/directory.uploads";
const END: &[u8] = b"\r\n--boundary--\r\n";

/// A request, up to the first byte of its file.
fn opening(name: &[u8], length: usize) -> Vec<u8> {
    let field = b"--boundary\r\nContent-Disposition: form-data; name=\"file\"; filename=\"";
    let part = [field, name, b"\"\r\n\r\n"].concat();
    let kind = "Content-Type: multipart/form-data; boundary=boundary";
    let length = format!("Content-Length: {}", part.len() + length + END.len());
    [request("POST", "/uploads", &[kind, &length]), part].concat()
}

/// Uploads it, and follows the page's first link.
#[track_caller]
fn check_round_trip(site: &Site, name: &[u8], content: &[u8]) {
    let shown = String::from_utf8_lossy(name);
    let sent = site.ask([&opening(name, content.len()), content, END].concat());
    assert_eq!(sent.status, 303, "{shown:?}: {}", sent.text());

    let page = site.get("/uploads").ok();
    assert!(!page.contains("<script"), "{page}");
    let link = &page[page.find("\"/files/").unwrap() + 1..];
    let file = site.get(link.split('"').next().unwrap());
    assert_eq!(file.status, 200, "{shown:?}");
    assert!(file.body == content, "{shown:?} came back changed");
}

fn files_under(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => (entries.flatten())
            .flat_map(|entry| files_under(&entry.path()))
            .collect(),
        Err(_) => vec![path.to_owned()],
    }
}

fn a_whole_file_comes_back_whatever_its_name_and_a_broken_one_leaves_nothing() {
    let site = start();
    check_cut_off(&site);
    check_names(&site);
}

fn check_names(site: &Site) {
    let odd = [
        "a.txt",
        "a.txt",
        "a.txt.gz",
        "a.txt~",
        "index.html",
        ".",
        "..",
        ".profile",
        "../../outside",
        "/tmp/outside",
        "C:\\Users\\Zoë\\a b.txt",
        "100%2F & more?#.txt",
        "<script>'.html",
        &"中".repeat(300),
    ];
    let mut names = Vec::from(odd.map(|name| name.as_bytes().to_vec()));
    names.push(b"latin-1 \xe9.txt".into());
    let mut random = fastrand::Rng::with_seed(1);
    let pieces: Vec<_> = "/ \\a . .. % %2e ? # + ; = \t é 中 \u{202e} \u{85}"
        .split(' ')
        .collect();
    names.extend((0..40).map(|_| {
        let name = (0..random.usize(1..120)).map(|_| *random.choice(&pieces).unwrap());
        name.collect::<String>().into_bytes()
    }));
    for (number, name) in names.iter().enumerate() {
        check_round_trip(site, name, number.to_string().as_bytes());
    }

    // Above the default limit on a body.
    let mut large = vec![0; 3 << 20];
    random.fill(&mut large);
    check_round_trip(site, b"large", &large);
    check_round_trip(site, b"empty", b"");
    assert_eq!(files_under(&site.path(STORAGE)).len(), names.len() + 2);
}

fn check_cut_off(site: &Site) {
    let mut client = site.connect();
    client.send(opening(b"film.mkv", 1 << 30));
    client.send(vec![0; 100_000]);
    let files = || files_under(&site.path(STORAGE));
    let has_begun = |file: &PathBuf| file.metadata().is_ok_and(|file| file.len() > 0);
    wait_until("a temporary file", || files().iter().any(has_begun));
    assert!(!site.get("/uploads").ok().contains("/files/"));

    drop(client);
    wait_until("it to be deleted", || files().is_empty());
}
