//! Tells the credentials among a user's settings from the rest.

/// A setting whose name has one of these is a credential, or says where one is.
const SECRET_WORDS: &[&str] = &["cookie", "credential", "passphrase", "passw", "secret", "token"];
/// The same if the name ends in one of these.
const SECRET_ENDINGS: &[&str] =
    &["auth", "header", "headers", "key", "keyfile", "pass", "pat", "pwd", "username"];
/// A value that has one of these holds a token.
const TOKEN_MARKERS: &[&str] = &[
    "authorization:",
    "bearer ",
    "curl ",
    "ghp_",
    "gho_",
    "github_pat_",
    "glpat-",
    "password=",
    "private key",
    "token=",
];

/// Whether a setting must be left out whole. `name` is its last part, without any URL or section.
pub(crate) fn is_secret(name: &str, value: &str) -> bool {
    let name = name.to_lowercase();
    if has_token_in_path(value) {
        return true;
    }
    let value = value.to_lowercase();
    SECRET_WORDS.iter().any(|word| name.contains(word))
        || (SECRET_ENDINGS.iter().any(|ending| name.ends_with(ending)) && name != "always-auth")
        || TOKEN_MARKERS.iter().any(|marker| value.contains(marker))
}

/// Whether the path of a URL in `text` has a part that looks random. Some registries put a token there.
pub(crate) fn has_token_in_path(text: &str) -> bool {
    let mut urls = text.split("://").skip(1).filter_map(|rest| rest.split_whitespace().next());
    urls.any(|url| {
        url.split('/').skip(1).flat_map(|part| part.split(['-', '_', '.'])).any(looks_random)
    })
}

/// A token is long and hexadecimal, or changes between capitals, small letters and digits far more often
/// than a name does.
fn looks_random(word: &str) -> bool {
    const COMMIT_ID_LENGTH: usize = 40;
    if word.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return word.len() >= 32 && word.len() != COMMIT_ID_LENGTH;
    }
    let kind = |byte: u8| (byte.is_ascii_digit(), byte.is_ascii_uppercase());
    let changes = word.as_bytes().windows(2).filter(|pair| kind(pair[0]) != kind(pair[1])).count();
    word.len() >= 16 && changes * 5 >= word.len() * 2
}

/// Removes the login from the address of a proxy, which need not have a scheme.
pub(crate) fn proxy_without_login(address: &str) -> String {
    let Some((login, host)) = address.rsplit_once('@') else { return address.into() };
    match login.split_once("://") {
        Some((scheme, _)) => format!("{scheme}://{host}"),
        None => host.into(),
    }
}

/// Removes the user name and the password from each URL in `text`. The user of an SSH URL stays.
pub(crate) fn without_logins(text: &str) -> String {
    let mut parts = text.split("://");
    let mut result = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let url = part.split(char::is_whitespace).next().unwrap_or_default();
        let authority = url.split('/').next().unwrap_or_default();
        let has_port =
            authority.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
        // A colon that starts no port starts a password, which may have a slash in it.
        let searched = if authority.contains(':') && !authority.contains('@') && !has_port {
            url
        } else {
            authority
        };
        let login = searched
            .rfind('@')
            .filter(|end| !result.ends_with("ssh") || part[..*end].contains(':'));
        result += "://";
        result += &part[login.map_or(0, |end| end + 1)..];
    }
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_loses_its_login_and_nothing_else() {
        for (given, expected) in [
            ("https://u:p@h/simple http://t@g:8/", "https://h/simple http://g:8/"),
            ("https://u:p/q@h/x", "https://h/x"),
            ("https://h:4873/@scope/name", "https://h:4873/@scope/name"),
            ("ssh://git@h/n", "ssh://git@h/n"),
            ("me@example.com", "me@example.com"),
        ] {
            assert_eq!(without_logins(given), expected);
        }
    }

    #[test]
    fn a_token_in_the_path_of_a_url_is_a_secret() {
        for (path, is_token) in [
            ("aB3dE6gH9jK2mN5p/org/repo/", true),
            ("t/0123456789abcdef0123456789abcdef/channel", true),
            ("xYzAbCdEfGhIjKlMnOpQ/me/", true),
            ("api/pypi/PythonRemoteCache2024/simple", false),
            ("raw/0123456789abcdef0123456789abcdef01234567/constraints.txt", false),
            ("artifactory/api/npm/npm-virtual-2024-Release/", false),
            ("org/1b4e28ba-2fa1-11d2-883f-0016d3cca427/_packaging/feed/npm/", false),
        ] {
            assert_eq!(
                is_secret("registry", &format!("https://example.com/{path}")),
                is_token,
                "{path}"
            );
        }
    }

    #[test]
    fn a_secret_shows_in_its_name_or_its_value() {
        assert!(is_secret("_authToken", "x") && is_secret("pr", "!curl -H 'Authorization: x'"));
        assert!(!is_secret("init-author-name", "A") && !is_secret("registry", "https://h/"));
    }
}
