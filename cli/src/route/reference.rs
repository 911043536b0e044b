//! Turns the start of a reference into the whole one. The daemon takes only whole ones, so that no
//! program's reference can ever hit another session.

use agentd_client::{
    Client,
    v1::{ListSessionsRequest, SessionFilter},
};

use crate::{CliError, output::name};

const PREFIX: &str = "hs1_";
/// The length of the ids that this program makes. One that long is whole, even if no store knows it.
const OWN_ID_LENGTH: usize = 24;
const MAX_ID_LENGTH: usize = 64;
/// How many sessions are read at once, and named when a prefix is ambiguous.
const MAX_CANDIDATES: u32 = 10;

/// Whether it has the form of a reference, and so can name a directory.
pub fn is_whole(reference: &str) -> bool {
    reference.strip_prefix(PREFIX).is_some_and(is_id)
}

fn is_id(id: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit();
    (1..=MAX_ID_LENGTH).contains(&id.len()) && id.bytes().all(is_allowed)
}

/// What matches nothing is returned too, for the command's own call to refuse.
pub async fn resolve(client: &Client, given: &str) -> Result<String, CliError> {
    let id = given.strip_prefix(PREFIX).unwrap_or(given);
    if !is_id(id) {
        return Ok(given.to_owned());
    }
    let prefix = format!("{PREFIX}{id}");
    if id.len() == OWN_ID_LENGTH && id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Ok(prefix);
    }
    match client.get_session(&prefix).await {
        Err(error) if error.code() == "SESSION_NOT_FOUND" => complete(client, prefix).await,
        Err(error) if error.is_retryable() => Err(error.into()),
        // A session that cannot be read can still be named.
        _ => Ok(prefix),
    }
}

async fn complete(client: &Client, prefix: String) -> Result<String, CliError> {
    let mut request = ListSessionsRequest {
        page_size: MAX_CANDIDATES,
        filter: Some(SessionFilter { prefix: prefix.clone(), ..Default::default() }),
        ..Default::default()
    };
    let mut found = Vec::new();
    loop {
        let page = client.list_sessions_page(request.clone()).await?;
        if page.prefix_is_whole {
            return Ok(prefix);
        }
        // An older daemon ignores the filter.
        found.extend(page.sessions.into_iter().filter(|it| it.r#ref.starts_with(&prefix)));
        request.page_token = page.next_page_token;
        if found.len() > 1 || request.page_token.is_empty() {
            break;
        }
    }
    if found.len() <= 1 {
        return Ok(found.pop().map_or(prefix, |session| session.r#ref));
    }
    let candidates: Vec<_> = found
        .iter()
        .map(|it| format!("{} ({})", it.r#ref, name(it.state().as_str_name())))
        .collect();
    let among = if request.page_token.is_empty() { ":" } else { ", such as" };
    Err(CliError::new(
        "AMBIGUOUS_REFERENCE",
        format!("{prefix} is the start of several references{among} {}", candidates.join(", ")),
        "Give more of it.",
    ))
}
