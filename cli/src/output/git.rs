//! A repository's status as text and as JSON.

use agentd_client::v1::{GitChange, GitEntry, GitStatusResponse};
use serde_json::{Value, json};

use super::{present, text::one_line, value::with_bytes};

pub fn json(status: &GitStatusResponse) -> Value {
    json!({
        "branch": present(&status.branch),
        "commit": present(&status.commit),
        "upstream": present(&status.upstream),
        "ahead": status.ahead,
        "behind": status.behind,
        "entries": status.entries.iter().map(entry_json).collect::<Value>(),
        "truncated": status.truncated,
    })
}

fn entry_json(entry: &GitEntry) -> Value {
    let name = |change| describe(change).map(|(_, name)| name);
    let mut value = json!({
        "staged": name(entry.staged()),
        "unstaged": name(entry.unstaged()),
        "conflicted": entry.conflicted,
        "originalPath": null,
    });
    if !entry.original_path.is_empty() {
        value = with_bytes(value, "originalPath", &entry.original_path);
    }
    with_bytes(value, "path", &entry.path)
}

/// Like `git status --short --branch`.
pub fn text(status: &GitStatusResponse) -> String {
    let entries = status.entries.iter().map(|entry| format!("{} {}", letters(entry), paths(entry)));
    let lines = [format!("## {}", heading(status))].into_iter().chain(entries);
    let more = status.truncated.then(|| "## more entries are left out".to_owned());
    lines.chain(more).collect::<Vec<_>>().join("\n")
}

/// The branch, and how far it is from its upstream.
pub fn heading(status: &GitStatusResponse) -> String {
    let mut text = match present(&status.branch) {
        Some(branch) => branch.to_owned(),
        None => format!("detached at {}", status.commit.get(..7).unwrap_or_default()),
    };
    text.extend(present(&status.upstream).map(|upstream| format!("...{upstream}")));
    let counts = [("ahead", status.ahead), ("behind", status.behind)].into_iter();
    let counts: Vec<_> =
        counts.filter(|it| it.1 > 0).map(|(way, n)| format!("{way} {n}")).collect();
    text.extend((!counts.is_empty()).then(|| format!(" [{}]", counts.join(", "))));
    one_line(&text)
}

/// Git's two letters for the index and the file.
pub fn letters(entry: &GitEntry) -> String {
    let letter = |change| match describe(change) {
        _ if entry.unstaged() == GitChange::Untracked => '?',
        Some(('M', _)) if entry.conflicted => 'U',
        known => known.map_or(' ', |(letter, _)| letter),
    };
    [entry.staged(), entry.unstaged()].map(letter).iter().collect()
}

pub fn paths(entry: &GitEntry) -> String {
    let [from, to] =
        [&entry.original_path, &entry.path].map(|path| one_line(&String::from_utf8_lossy(path)));
    if from.is_empty() { to } else { format!("{from} -> {to}") }
}

fn describe(change: GitChange) -> Option<(char, &'static str)> {
    Some(match change {
        GitChange::Unspecified => return None,
        GitChange::Modified => ('M', "modified"),
        GitChange::TypeChanged => ('T', "type_changed"),
        GitChange::Added => ('A', "added"),
        GitChange::Deleted => ('D', "deleted"),
        GitChange::Renamed => ('R', "renamed"),
        GitChange::Copied => ('C', "copied"),
        GitChange::Untracked => ('?', "untracked"),
    })
}
