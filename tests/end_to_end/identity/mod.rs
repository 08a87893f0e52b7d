//! Users who sign in, and reach only their own rows.

mod cookies;
mod cross_site;
mod kept_key;
mod keys;
mod passwords;
mod refusals;
mod sessions;

pub(crate) fn tests() -> Vec<libtest_mimic::Trial> {
    let tests = [
        cookies::tests(),
        cross_site::tests(),
        kept_key::tests(),
        keys::tests(),
        passwords::tests(),
        refusals::tests(),
        sessions::tests(),
    ];
    tests.into_iter().flatten().collect()
}
