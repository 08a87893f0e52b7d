//! Lists in a request's fields, and the weights in those such as `Accept`.

/// The members of a list.
pub fn members(list: &[u8]) -> impl Iterator<Item = &[u8]> {
    list.split(|&byte| byte == b',').map(<[u8]>::trim_ascii)
}

/// The weight, in thousandths, that a list such as `Accept-Encoding` gives to exactly this name.
pub fn weight(list: &[u8], name: &str) -> Option<u16> {
    members(list).find_map(|member| {
        let mut parts = member.split(|&byte| byte == b';').map(<[u8]>::trim_ascii);
        if !parts.next()?.eq_ignore_ascii_case(name.as_bytes()) {
            return None;
        }
        let stated = parts.find_map(|part| part.strip_prefix(b"q=").or(part.strip_prefix(b"Q=")));
        Some(stated.map_or(1000, |text| thousandths(text).unwrap_or(0)))
    })
}

fn thousandths(text: &[u8]) -> Option<u16> {
    let value: f32 = str::from_utf8(text).ok()?.parse().ok()?;
    (0.0..=1.0)
        .contains(&value)
        .then_some((value * 1000.0).round() as u16)
}

/// Whether an `Accept` field asks for HTML by name, as a browser's does for a page.
pub fn names_html(accept: &[u8]) -> bool {
    weight(accept, "text/html").is_some_and(|weight| weight > 0)
}
