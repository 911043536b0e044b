//! Keeps a history from growing: drops old checkpoints, and rewrites small or mostly dead packs.
//!
//! Telling live chunks from dead ones means walking every kept tree, so it waits until an
//! estimate says that it will pay. Small packs are merged in between, without that walk.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use crate::chunks::{Index, Packer, Reader, Wanted, Writer};
use crate::format::directory::Node;
use crate::format::manifest::{Manifest, Waste};
use crate::format::pack::{Chunk, Class, PACK_SIZE, Pack};
use crate::threads::lock;
use crate::{Error, Result};

const SMALL_PACK: u64 = PACK_SIZE / 4;
const MAX_SMALL_PACKS: usize = 12;
/// A sweep is due when this much is thought dead, if that is also a quarter of the history.
const SWEEP_BYTES: u64 = 1 << 20;
/// A sweep is also due after this many commits, since the estimate can be too low.
const SWEEP_COMMITS: u64 = 128;

/// Drops every checkpoint but the base, the labelled ones and the last `keep_last`.
pub fn retain(manifest: &mut Manifest, keep_last: usize) {
    let all = std::mem::take(&mut manifest.checkpoints);
    let first_recent = all.len().saturating_sub(keep_last);
    let mut all = all.into_iter().enumerate().peekable();
    while let Some((position, checkpoint)) = all.next() {
        if position >= first_recent
            || checkpoint.label.is_some()
            || manifest.base == Some(checkpoint.id)
        {
            manifest.checkpoints.push(checkpoint);
        } else {
            let (new, fresh) =
                all.peek().map_or((0, 0), |(_, next)| (next.bytes, next.fresh_bytes));
            manifest.waste.replace(checkpoint.bytes, new, fresh);
        }
    }
}

/// Returns the packs that the manifest can do without, having copied to `packer` what it needs
/// of them.
pub fn compact(
    manifest: &mut Manifest,
    index: &Index,
    mut reader: Reader,
    packer: &Packer,
) -> Result<Vec<Arc<Pack>>> {
    let total: u64 = index.packs().map(|pack| pack.plain_size).sum();
    manifest.waste.commits = manifest.waste.commits.saturating_add(1);
    let Waste { bytes, commits } = manifest.waste;
    let live = if bytes >= SWEEP_BYTES.max(total / 4) || commits >= SWEEP_COMMITS {
        manifest.waste = Waste::default();
        Some(live_chunks(manifest, &mut reader)?)
    } else {
        None
    };
    let is_live = |chunk: &Chunk| live.as_ref().is_none_or(|live| live.contains(chunk));
    let is_mostly_dead = |pack: &Arc<Pack>| {
        let chunks = pack.frames.iter().flat_map(|frame| &frame.chunks);
        let alive: u64 =
            chunks.filter(|chunk| is_live(chunk)).map(|chunk| u64::from(chunk.length)).sum();
        alive * 2 < pack.plain_size
    };
    let (mut replaced, others): (Vec<_>, _) =
        index.packs().cloned().partition(|pack| live.is_some() && is_mostly_dead(pack));
    replaced.extend(small_packs_to_merge(others));
    copy(&replaced, is_live, &reader, packer)?;
    Ok(replaced)
}

pub fn live_chunks(manifest: &Manifest, reader: &mut Reader) -> Result<HashSet<Chunk>> {
    let mut live = HashSet::new();
    for attachment in manifest.attachments.values() {
        live.insert(attachment.list);
        live.extend(reader.attachment(attachment)?.0);
    }
    let mut pending = Vec::new();
    for checkpoint in &manifest.checkpoints {
        live.extend(checkpoint.tree.link_tables().flat_map(|table| &table.0));
        pending.extend(checkpoint.tree.roots.iter().map(|root| root.listing.clone()));
    }
    // Apart from `live`, because a file may hold the very bytes of a listing.
    let mut visited = HashSet::new();
    while let Some(listing) = pending.pop() {
        if !visited.insert(listing.clone()) {
            continue;
        }
        live.extend(&listing.0);
        for entry in reader.directory(&listing)?.entries {
            live.extend(entry.node.extents().iter().map(|extent| extent.chunk));
            if let Node::Directory { listing } = &entry.node {
                pending.push(listing.clone());
            }
        }
    }
    Ok(live)
}

/// When there are too many small packs, chooses the smaller half, and then each next one that
/// is no larger than those before it together. A byte is thus copied only a few times.
fn small_packs_to_merge(mut packs: Vec<Arc<Pack>>) -> Vec<Arc<Pack>> {
    packs.retain(|pack| pack.entry.size < SMALL_PACK);
    if packs.len() <= MAX_SMALL_PACKS {
        return Vec::new();
    }
    packs.sort_by_key(|pack| pack.entry.size);
    let (least, mut count, mut size) = (packs.len() - MAX_SMALL_PACKS / 2, 0, 0);
    while let Some(pack) = packs.get(count).filter(|pack| count < least || pack.entry.size <= size)
    {
        size += pack.entry.size;
        count += 1;
    }
    packs.truncate(count);
    packs
}

pub fn copy(
    packs: &[Arc<Pack>],
    is_live: impl Fn(&Chunk) -> bool + Sync,
    reader: &Reader,
    packer: &Packer,
) -> Result<()> {
    let wanted = packs.iter().map(|pack| {
        let frames =
            pack.frames.iter().enumerate().filter(|(_, frame)| frame.chunks.iter().any(&is_live));
        Wanted { pack: pack.clone(), frames: frames.collect() }
    });
    // Shared, so that the many small frames of small commits become few large ones.
    let writers =
        [Class::Content, Class::Listing].map(|class| Mutex::new(Writer::new(packer, class)));
    reader.stream(&wanted.collect::<Vec<_>>(), |frame, mut plain| {
        let mut writer = lock(&writers[frame.class as usize]);
        for chunk in &frame.chunks {
            let bytes = plain.split_to(chunk.length as usize);
            if is_live(chunk) {
                writer.chunk(&bytes)?;
            }
        }
        Ok(())
    })?;
    writers.into_iter().try_for_each(|writer| writer.into_inner().or(Err(Error::Aborted))?.finish())
}
