use futures_util::FutureExt;

use super::*;

/// Writes that differ in size and stream, about 29 MiB in all.
fn writes() -> impl Iterator<Item = (Stream, Bytes)> {
    (0..3000_usize).map(|n| {
        let stream = if n % 3 == 0 { Stream::Stderr } else { Stream::Stdout };
        (stream, vec![n as u8; if n % 5 == 0 { 50_000 } else { 1 + n % 7 }].into())
    })
}

async fn rest(mut reader: Reader) -> ([Vec<u8>; 2], u64) {
    let (mut streams, mut lost) = ([Vec::new(), Vec::new()], 0);
    while let Some(piece) = reader.next().await.unwrap() {
        match piece {
            Piece::Bytes(stream, bytes) => streams[stream as usize].extend_from_slice(&bytes),
            Piece::Gap(bytes) => lost += bytes,
            Piece::Ended(_) => {}
        }
    }
    (streams, lost)
}

#[tokio::test]
async fn output_with_no_owner_goes_to_disk_and_comes_back_whole() {
    let (output, directory) = (Output::new(false), tempfile::tempdir().unwrap());
    let mut written = [Vec::new(), Vec::new()];
    for (stream, bytes) in writes() {
        output.room(directory.path()).await;
        written[stream as usize].extend_from_slice(&bytes);
        output.push(stream, bytes);
    }
    output.finish(Ended::default());
    let (memory, disk) = output.size();
    assert!(memory < MAX_MEMORY.0 + BATCH.0 && disk > 0);
    let (streams, lost) = rest(output.read(12_345, Reading::Once)).await;
    assert!(lost == 0 && streams[0] == written[0] && streams[1] == written[1][12_345..]);
    assert!(rest(output.read(0, Reading::Owner)).await == (written, 0));
    assert_eq!(output.size().1, 0);
    assert!(rest(output.read(0, Reading::Observer)).await.1 > 0);
}

#[tokio::test]
async fn only_the_newest_owner_holds_a_command_back() {
    let output = Output::new(false);
    let has_room = || output.room(Path::new("/nonexistent")).now_or_never().is_some();
    let _stalled = output.read(0, Reading::Owner);
    output.push(Stream::Stdout, vec![0; 2 * AHEAD_BYTES as usize].into());
    assert!(!has_room());
    let mut successor = output.read(0, Reading::Owner);
    successor.next().await.unwrap();
    assert!(has_room());
}
