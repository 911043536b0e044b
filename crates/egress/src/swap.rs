//! Puts real values in place of placeholders, in the parts of a request that carry credentials.
//!
//! A path, a body and any other header stay as they are. A server may store or publish those.

use base64::{Engine, engine::general_purpose::STANDARD};
use http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::secret::BoundSecret;

/// A header carries a credential if its name has one of these.
const CREDENTIAL_WORDS: &[&str] = &["auth", "cookie", "key", "password", "secret", "token"];
const RESERVED_IN_URLS: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub(crate) fn percent_encoded(value: &str) -> String {
    utf8_percent_encode(value, RESERVED_IN_URLS).to_string()
}

pub(crate) fn in_headers(headers: &mut HeaderMap, secrets: &[&BoundSecret]) {
    for (_, value) in headers.iter_mut().filter(|(name, _)| carries_credential(name)) {
        let Ok(text) = value.to_str() else { continue };
        let swapped =
            in_basic_login(text, secrets).unwrap_or_else(|| in_text(text, secrets, str::to_owned));
        if swapped != text
            && let Ok(mut swapped) = HeaderValue::from_bytes(swapped.as_bytes())
        {
            swapped.set_sensitive(true);
            *value = swapped;
        }
    }
}

pub(crate) fn in_query(path_and_query: &str, secrets: &[&BoundSecret]) -> String {
    match path_and_query.split_once('?') {
        Some((path, query)) => format!("{path}?{}", in_text(query, secrets, percent_encoded)),
        None => path_and_query.into(),
    }
}

fn carries_credential(name: &HeaderName) -> bool {
    CREDENTIAL_WORDS.iter().any(|word| name.as_str().contains(word))
}

/// Returns `None` if `header` is not a login that has a placeholder.
fn in_basic_login(header: &str, secrets: &[&BoundSecret]) -> Option<String> {
    let (scheme, encoded) =
        header.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("basic"))?;
    let login = String::from_utf8(STANDARD.decode(encoded.trim()).ok()?).ok()?;
    let swapped = in_text(&login, secrets, str::to_owned);
    (swapped != login).then(|| format!("{scheme} {}", STANDARD.encode(swapped)))
}

fn in_text(text: &str, secrets: &[&BoundSecret], encode: fn(&str) -> String) -> String {
    secrets.iter().fold(text.to_owned(), |text, secret| {
        text.replace(&secret.placeholder, &encode(&secret.value))
    })
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn secret() -> BoundSecret {
        BoundSecret { placeholder: "held".into(), value: "re&al".into(), hosts: Vec::new() }
    }

    fn swapped(name: &'static str, value: &str) -> String {
        let mut headers =
            HeaderMap::from_iter([(HeaderName::from_static(name), value.parse().unwrap())]);
        in_headers(&mut headers, &[&secret()]);
        headers[name].to_str().unwrap().into()
    }

    #[test]
    fn only_credentials_and_queries_are_swapped() {
        assert_eq!(swapped("authorization", "Bearer held"), "Bearer re&al");
        assert_eq!(swapped("x-api-key", "held"), "re&al");
        assert_eq!(swapped("user-agent", "held"), "held");
        let basic = |login| format!("basic {}", STANDARD.encode(login));
        assert_eq!(swapped("authorization", &basic("me:held")), basic("me:re&al"));
        // npm's `_auth` is the encoded login itself.
        assert_eq!(swapped("authorization", "Basic held"), "Basic re&al");
        assert_eq!(in_query("/held?key=held&b", &[&secret()]), "/held?key=re%26al&b");
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(17), ..ProptestConfig::default() })]

        #[test]
        fn a_header_without_a_placeholder_stays_as_it_is(value in "(Basic |Bearer )?[a-cA-C0-9+/= ]{0,16}") {
            prop_assert_eq!(swapped("authorization", &value), value);
        }
    }
}
