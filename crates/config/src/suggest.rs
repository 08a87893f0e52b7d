//! Help for a word that is not among those allowed.

use crate::error::quote;

/// The most choices that a message lists.
const MAX_LISTED: usize = 12;
/// A word is taken for a slip if it has at most one wrong character in this many.
const CHARACTERS_PER_SLIP: usize = 3;
/// The fewest characters in an abbreviation, such as `addr`.
const SHORTEST_ABBREVIATION: usize = 3;

/// Names the nearest choice, or else lists them. `None` if there are none.
pub(crate) fn help<'a>(word: &str, choices: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let choices: Vec<_> = choices.into_iter().collect();
    if let Some(nearest) = nearest(word, &choices) {
        return Some(format!("did you mean {}?", quote(nearest)));
    }
    let mut listed: Vec<_> = choices.iter().take(MAX_LISTED).map(|c| quote(c)).collect();
    if choices.len() > MAX_LISTED {
        listed.push(format!("and {} more", choices.len() - MAX_LISTED));
    }
    (!listed.is_empty()).then(|| format!("use one of: {}", listed.join(", ")))
}

fn nearest<'a>(word: &str, choices: &[&'a str]) -> Option<&'a str> {
    let word = word.to_lowercase();
    let scored = choices.iter().filter_map(|&choice| {
        let lower = choice.to_lowercase();
        let distance = strsim::osa_distance(&word, &lower);
        let is_slip = distance <= (lower.len() / CHARACTERS_PER_SLIP).max(1);
        let shares_start = word.len().min(lower.len()) >= SHORTEST_ABBREVIATION
            && (lower.starts_with(&word) || word.starts_with(&lower));
        (is_slip || shares_start).then_some((distance, choice))
    });
    // Of two that are as near, the earlier: a table lists its commoner keys first.
    let nearest = scored.min_by_key(|(distance, _)| *distance);
    nearest.map(|(_, choice)| choice)
}
