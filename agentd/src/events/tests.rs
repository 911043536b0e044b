use agentd_checkpoint::{History, Store, Transaction};
use agentd_types::{Event, Seq, SessionState};
use futures_util::FutureExt;
use serde_json::json;
use tempfile::TempDir;

use super::{EventLog, EventWriter, backpressure::WINDOW_BYTES, index::MAX_SEGMENTS};

async fn empty() -> (TempDir, History) {
    let directory = tempfile::tempdir().unwrap();
    let store = Store::open(directory.path().join("store").to_str().unwrap()).await.unwrap();
    (directory, History::open(store, None).await.unwrap())
}

async fn open(directory: &TempDir, history: &History) -> EventWriter {
    EventWriter::open(directory.path().into(), history.clone()).await.unwrap()
}

async fn commit(writer: &EventWriter, history: &History) -> History {
    let mut transaction = Transaction::begin(history);
    writer.unsaved().save_in(&mut transaction, false).await.unwrap();
    transaction.prepare(1).await.unwrap().history
}

async fn read(log: &EventLog, cursor: u64) -> Vec<(u64, Event)> {
    let mut reader = log.read(Seq(cursor));
    let mut all = Vec::new();
    while let Some(entries) = reader.next().await.unwrap() {
        all.extend(entries.into_iter().map(|entry| (entry.seq.0, entry.event)));
    }
    all
}

fn output(byte: u8, length: usize) -> Event {
    Event::Stdout(vec![byte; length].into())
}

#[tokio::test]
async fn every_cursor_continues_across_a_sleep() {
    let (directory, history) = empty().await;
    let events: Vec<_> = (1..=9).map(|n| (n, output(n as u8, 400_000))).collect();
    let mut writer = open(&directory, &history).await;
    events[..4].iter().for_each(|(_, event)| writer.push(event.clone()));
    writer.flush().await.unwrap();
    events[4..7].iter().for_each(|(_, event)| writer.push(event.clone()));
    assert!(read(&writer.event_log(), 0).await == events[..4], "readers see only what is flushed");

    let history = commit(&writer, &history).await;
    assert!(read(&EventLog::stored(history.clone()), 0).await == events[..7]);

    let mut writer = open(&directory, &history).await;
    events[7..].iter().for_each(|(_, event)| writer.push(event.clone()));
    writer.flush().await.unwrap();
    for cursor in 0..=events.len() {
        assert!(
            read(&writer.event_log(), cursor as u64).await == events[cursor..],
            "after {cursor}"
        );
    }
}

#[tokio::test]
async fn only_a_cursor_among_lost_events_is_rewound() {
    let (directory, history) = empty().await;
    let mut writer = open(&directory, &history).await;
    writer.push(Event::State(SessionState::Idle));
    let history = commit(&writer, &history).await;

    let mut writer = open(&directory, &history).await;
    let seq = writer.last().after_crash();
    writer.recover_at(seq);
    writer.flush().await.unwrap();

    let recovered = (seq.0, Event::Recovered { last_saved: Seq(1) });
    let rewind = (seq.0 - 1, Event::Rewind { to: Seq(1) });
    assert_eq!(read(&writer.event_log(), 5).await, [rewind, recovered.clone()]);
    assert_eq!(read(&writer.event_log(), 1).await, std::slice::from_ref(&recovered));
    assert_eq!(read(&writer.event_log(), seq.0 - 1).await, [recovered]);
}

#[tokio::test]
async fn a_cursor_behind_retention_gets_a_gap() {
    let (directory, history) = empty().await;
    let mut writer = open(&directory, &history).await;
    for _ in 0..MAX_SEGMENTS + 3 {
        writer.push(output(b'x', 1 << 20));
        writer.flush().await.unwrap();
    }
    let entries = writer.event_log().read(Seq(1)).next().await.unwrap().unwrap();
    assert_eq!((entries[0].seq, &entries[0].event), (Seq(3), &Event::Gap { after: Seq(1) }));
    assert_eq!(entries[1].seq, Seq(4));
}

#[tokio::test]
async fn only_a_reader_with_backpressure_holds_the_writer_back() {
    let (directory, history) = empty().await;
    let mut writer = open(&directory, &history).await;
    let _observer = writer.event_log().read(Seq(0));
    writer.push(output(b'x', WINDOW_BYTES as usize));
    writer.flush().await.unwrap();
    assert!(writer.wait_for_room().now_or_never().is_some());

    let mut reader = writer.event_log().read_with_backpressure(Seq(0));
    assert!(writer.wait_for_room().now_or_never().is_none());
    reader.next().await.unwrap();
    assert!(writer.wait_for_room().now_or_never().is_some());

    writer.push(output(b'x', WINDOW_BYTES as usize));
    writer.flush().await.unwrap();
    assert!(writer.wait_for_room().now_or_never().is_none());
    drop(reader);
    assert!(writer.wait_for_room().now_or_never().is_some());
}

#[tokio::test]
async fn an_event_of_a_later_release_is_passed_over_and_stays_in_the_store() {
    let (directory, history) = empty().await;
    let mut writer = open(&directory, &history).await;
    writer.push(output(b'a', 1));
    writer.push(Event::from_json(json!({ "reasoning": { "text": "from a later release" } })));
    let history = commit(&writer, &history).await;

    let mut writer = open(&directory, &history).await;
    writer.push(output(b'b', 1));
    let history = commit(&writer, &history).await;

    let log = EventLog::stored(history.clone());
    assert_eq!(read(&log, 0).await, [(1, output(b'a', 1)), (3, output(b'b', 1))]);
    assert_eq!(read(&log, 1).await, [(3, output(b'b', 1))]);
    let (name, _) = history.attachments().next().unwrap();
    let segment = history.attachment(name).await.unwrap().unwrap();
    assert!(String::from_utf8_lossy(&segment).contains("from a later release"));
}
