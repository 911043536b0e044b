//! Tests a command's output through its handle and its readers.

use std::path::Path;

use bytes::Bytes;
use futures_util::FutureExt;

use super::{
    ExecExit, ExecOutput, OutputEvent, OutputReader, OutputStream, ReadMode,
    buffer::{MAX_MEMORY_BYTES, MAX_UNREAD_BYTES},
};

#[derive(Default, PartialEq)]
struct CollectedOutput {
    stdout: Vec<u8>,
    stderr: Vec<u8>,
    lost_bytes: u64,
}

impl CollectedOutput {
    fn add(&mut self, stream: OutputStream, bytes: &[u8]) {
        match stream {
            OutputStream::Stdout => self.stdout.extend_from_slice(bytes),
            OutputStream::Stderr => self.stderr.extend_from_slice(bytes),
        }
    }
}

/// Returns writes that differ in size and stream, about 29 MiB in all. The first is 50,000 bytes of
/// stderr.
fn varied_writes() -> impl Iterator<Item = (OutputStream, Bytes)> {
    (0..3000_usize).map(|index| {
        let stream = if index % 3 == 0 { OutputStream::Stderr } else { OutputStream::Stdout };
        let length = if index % 5 == 0 { 50_000 } else { 1 + index % 7 };
        (stream, vec![index as u8; length].into())
    })
}

async fn read_to_end(mut reader: OutputReader) -> CollectedOutput {
    let mut collected = CollectedOutput::default();
    while let Some(event) = reader.next().await.unwrap() {
        match event {
            OutputEvent::Bytes(stream, bytes) => collected.add(stream, &bytes),
            OutputEvent::Gap(length) => collected.lost_bytes += length,
            OutputEvent::Exited(_) => {}
        }
    }
    collected
}

#[tokio::test]
async fn output_with_no_owner_goes_to_disk_and_comes_back_whole() {
    let output = ExecOutput::for_command();
    let directory = tempfile::tempdir().unwrap();
    let mut written = CollectedOutput::default();
    for (stream, bytes) in varied_writes() {
        output.wait_for_room(directory.path()).await;
        written.add(stream, &bytes);
        output.push(stream, bytes);
    }
    output.finish(ExecExit::default());
    assert!(output.size().memory_bytes < MAX_MEMORY_BYTES + (1 << 20));
    assert!(output.size().disk_bytes > 0);

    let from_offset = read_to_end(output.reader(12_345, ReadMode::Once)).await;
    assert_eq!(from_offset.lost_bytes, 0);
    assert!(from_offset.stdout == written.stdout);
    assert!(from_offset.stderr == written.stderr[12_345..]);

    // What an owner has read is discarded, so a later reader finds a gap.
    assert!(read_to_end(output.reader(0, ReadMode::Owner)).await == written);
    assert_eq!(output.size().disk_bytes, 0);
    assert!(read_to_end(output.reader(0, ReadMode::Observer)).await.lost_bytes > 0);
}

#[tokio::test]
async fn a_command_waits_only_for_its_newest_owner() {
    let output = ExecOutput::for_command();
    let has_room = || output.wait_for_room(Path::new("/nonexistent")).now_or_never().is_some();
    let _stalled_owner = output.reader(0, ReadMode::Owner);
    output.push(OutputStream::Stdout, vec![0; 2 * MAX_UNREAD_BYTES as usize].into());
    assert!(!has_room());
    let mut new_owner = output.reader(0, ReadMode::Owner);
    new_owner.next().await.unwrap();
    assert!(has_room());
}
