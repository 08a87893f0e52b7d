//! Records where the source came from, so that `casemate new` can depend on the same SDK.

#[path = "src/scaffold/origin.rs"]
mod origin;

use std::path::PathBuf;

use origin::Origin;

fn main() {
    let package = PathBuf::from(std::env::var_os("CARGO_MANIFEST_DIR").expect("cargo sets it"));
    // By default any edit to the package would run this. The path is absolute so that a move of
    // the checkout does.
    let script = package.join("build.rs");
    println!("cargo::rerun-if-changed={}", script.display());

    // All three are always set, or the compiler would take them from its own environment.
    let (mut path, mut url, mut revision) = Default::default();
    match package.ancestors().nth(2).and_then(origin::of) {
        Some(Origin::Path(root)) => path = root,
        Some(Origin::Git {
            url: at,
            revision: built,
        }) => (url, revision) = (at, built),
        None => {}
    }
    println!(
        "cargo::rustc-env=CASEMATE_SDK_PATH={}",
        PathBuf::as_path(&path).display()
    );
    println!("cargo::rustc-env=CASEMATE_SDK_URL={url}");
    println!("cargo::rustc-env=CASEMATE_SDK_REVISION={revision}");
}
