//! One request by curl, over HTTPS.

use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;

use crate::harness::PATIENCE;

/// It reads no settings of the user's, and uses no proxy.
pub(super) fn curl() -> Command {
    let mut curl = Command::new("curl");
    curl.args(["--disable", "--silent", "--show-error", "--noproxy", "*"]);
    curl.args(["--max-time", &PATIENCE.as_secs().to_string()]);
    curl
}

/// What curl prints, or its complaint.
pub(super) fn output(curl: &mut Command) -> Result<String, String> {
    let output = curl.output().unwrap();
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    match output.status.success() {
        true => Ok(text(&output.stdout)),
        false => Err(text(&output.stderr)),
    }
}

/// Asks service `a` under this name, and gives the certificate that was shown, in base64. Without
/// an authority, any will do.
pub(super) fn visit(
    address: SocketAddr,
    name: &str,
    authority: Option<&Path>,
    options: &[&str],
) -> Result<String, String> {
    let mut curl = curl();
    match authority {
        Some(file) => curl.arg("--cacert").arg(file),
        None => curl.arg("--insecure"),
    };
    curl.args(["--connect-to", &format!("::{address}")]);
    curl.args(["--fail", "--write-out", "%{certs}"])
        .args(options);
    let shown = output(curl.arg(format!("https://{name}/a")))?;
    let (_, rest) = shown.split_once("-----BEGIN CERTIFICATE-----").unwrap();
    Ok(rest.split_once("-----").unwrap().0.to_owned())
}
