//! Takes a session's checkpoints, its log and its conversation out of the system, to be judged.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};

use serde_json::{Value, json};

use crate::caller::{CALL_LIMIT, Caller, finish};
use crate::history::{now, sha256};
use crate::reader;
use crate::rig::{Rig, Session};

/// No retry mends these.
const FINAL_CODES: [&str; 2] = ["CHECKPOINT_CORRUPT", "CHECKPOINT_NOT_FOUND"];

/// Records the files of each listed checkpoint that is not in `restored`.
pub fn restore_new(caller: &mut Caller, restored: &mut BTreeSet<String>) -> Option<()> {
    let listed = ask(caller, "checkpoints")?;
    for id in listed.as_array()?.iter().filter_map(|checkpoint| checkpoint["id"].as_str()) {
        if restored.insert(id.to_owned()) {
            caller.insist(&format!("export {id}"), |caller| export(caller, id))?;
        }
    }
    Some(())
}

/// The last look at a session that is asleep for good. Its reader has got as far as `cursor`.
pub fn conclude(rig: &Rig, session: &Session, cursor: u64) -> Option<()> {
    let mut caller = Caller::new(rig, session, session.number as usize % 2);
    ask(&mut caller, "verify")?;
    reader::catch_up(&mut caller, cursor)?;
    caller.side ^= 1;
    reader::read_all(&mut caller)?;
    if session.is_pi() {
        let mark = format!(" s{:04}-", session.number);
        let mut requests = rig.world.model.requests().into_iter();
        let mut last = requests.rfind(|request| request.message.contains(&mark))?;
        last.earlier.push(last.message);
        let conversation = json!({"session": session.reference, "texts": last.earlier});
        rig.history.record("conversation", conversation);
    }
    Some(())
}

fn ask(caller: &mut Caller, words: &str) -> Option<Value> {
    caller.insist(words, |caller| match caller.call(words) {
        Ok(reply) => Some(Some(reply)),
        Err(code) => FINAL_CODES.contains(&code.as_str()).then_some(None),
    })?
}

fn export(caller: &Caller, id: &str) -> Option<()> {
    let (words, began) = (format!("export --checkpoint {id} -o -"), now());
    let output = finish(caller.command(&words).spawn(), CALL_LIMIT);
    if !output.is_success() {
        let stderr = String::from_utf8_lossy(&output.stderr);
        drop(caller.record(&words, began, None, &output));
        return FINAL_CODES.iter().any(|code| stderr.contains(code)).then_some(());
    }
    let mut restored = json!({"session": caller.session.reference, "checkpoint": id});
    match unpack(&output.stdout) {
        Ok(mut files) => {
            let ledger = files.remove("ledger").unwrap_or_default();
            restored["ledger"] = json!(String::from_utf8_lossy(&ledger));
            restored["files"] = files.into_iter().map(|(name, it)| (name, sha256(&it))).collect();
        }
        Err(error) => restored["unreadable"] = json!(error.to_string()),
    }
    caller.rig.history.record("restored", restored);
    Some(())
}

fn unpack(archive: &[u8]) -> io::Result<BTreeMap<String, Vec<u8>>> {
    let mut files = BTreeMap::new();
    for entry in tar::Archive::new(archive).entries()? {
        let (mut entry, mut contents) = (entry?, Vec::new());
        if !entry.header().entry_type().is_dir() {
            entry.read_to_end(&mut contents)?;
            let name = entry.path()?.to_string_lossy().trim_start_matches("./").to_owned();
            files.insert(name, contents);
        }
    }
    Ok(files)
}
