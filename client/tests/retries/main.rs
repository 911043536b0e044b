//! What the client does when a daemon refuses, drops the connection, or is not there.

#![cfg(unix)]
#![allow(clippy::unwrap_used, reason = "a fixture that fails is a test that fails")]

mod server;

use std::{fs, time::Duration};

use agentd_client::{Address, Client, ClientBuilder, Token, v1};
use server::{FakeDaemon, Fault, LAST_SEQ, TOKEN, socket_in};
use tempfile::{TempDir, tempdir};
use tokio::{io::AsyncWriteExt, net::TcpListener};

fn builder(dir: &TempDir) -> ClientBuilder {
    Client::builder(Address::Unix(socket_in(dir)), Token::new(TOKEN).unwrap())
}

async fn connected(faults: impl IntoIterator<Item = Fault>) -> (Client, FakeDaemon, TempDir) {
    let dir = tempdir().unwrap();
    let daemon = FakeDaemon::with_faults(faults);
    daemon.listen(&socket_in(&dir));
    (builder(&dir).connect().await.unwrap(), daemon, dir)
}

#[tokio::test]
async fn attach_gives_every_event_once_across_dropped_connections() {
    let (client, daemon, _dir) = connected([]).await;
    let mut attachment = client.attach(v1::AttachRequest::default());
    let mut seqs = Vec::new();
    while let Some(events) = attachment.next().await.unwrap() {
        seqs.extend(events.iter().map(|event| event.seq));
        if attachment.cursor() < LAST_SEQ {
            daemon.drop_connections();
        }
    }
    assert_eq!(seqs, Vec::from_iter(1..=LAST_SEQ));
    assert_eq!(daemon.seen(), ["0", "2", "4"]);
}

#[tokio::test]
async fn attach_gives_up_on_a_daemon_that_stays_away() {
    let dir = tempdir().unwrap();
    let daemon = FakeDaemon::default();
    daemon.listen(&socket_in(&dir));
    let client = builder(&dir).patience(Duration::from_millis(50)).connect().await.unwrap();
    let mut attachment = client.attach(v1::AttachRequest::default());
    attachment.next().await.unwrap();
    fs::remove_file(socket_in(&dir)).unwrap();
    daemon.drop_connections();
    assert_eq!(attachment.next().await.unwrap_err().code(), "DAEMON_UNREACHABLE");
}

#[tokio::test]
async fn a_repeated_create_names_the_same_session() {
    let (client, daemon, _dir) =
        connected([Fault::Disconnect, Fault::Reject { retryable: true }]).await;
    let session = client.create_session(Default::default()).await.unwrap();
    assert!(session.r#ref.starts_with("hs1_"));
    assert_eq!(daemon.seen(), [session.r#ref.as_str(); 3]);
}

#[tokio::test]
async fn a_repeated_message_keeps_its_key_and_the_next_gets_another() {
    let (client, daemon, _dir) = connected([Fault::Disconnect]).await;
    client.send_message(Default::default()).await.unwrap();
    client.send_message(Default::default()).await.unwrap();
    let [first, repeated, next] = <[String; 3]>::try_from(daemon.seen()).unwrap();
    assert!(!first.is_empty() && first == repeated && first != next);
}

#[tokio::test]
async fn input_is_split_and_a_retried_chunk_keeps_its_number() {
    let (client, daemon, _dir) = connected([Fault::Disconnect]).await;
    let mut input = client.input("hs1_a").unwrap();
    input.write(vec![0; (1 << 20) + 5].into()).await.unwrap();
    input.close().await.unwrap();
    assert_eq!(daemon.seen(), ["1 1048576 false", "1 1048576 false", "2 5 false", "3 0 true"]);
}

#[tokio::test]
async fn a_signal_is_repeated_only_if_it_was_refused() {
    let (client, daemon, _dir) =
        connected([Fault::Reject { retryable: true }, Fault::Disconnect]).await;
    assert_eq!(client.signal_session("hs1_a", 2).await.unwrap_err().code(), "DAEMON_UNREACHABLE");
    assert_eq!(daemon.seen(), ["2", "2"]);
}

#[tokio::test]
async fn a_permanent_error_keeps_its_details_and_is_not_retried() {
    let (client, daemon, _dir) = connected([Fault::Reject { retryable: false }]).await;
    let error = client.destroy_session("hs1_a").await.unwrap_err();
    assert_eq!((error.code(), error.message(), error.fix()), ("SESSION_BUSY", "not now", "Wait."));
    assert!(!error.is_retryable());
    assert_eq!(daemon.seen(), ["hs1_a"]);
}

#[tokio::test]
async fn a_list_continues_past_an_empty_page() {
    let (client, _daemon, _dir) = connected([]).await;
    assert_eq!(client.list_sessions().await.unwrap().len(), 3);
}

#[tokio::test]
async fn the_hook_starts_a_daemon_whenever_there_is_none() {
    let dir = tempdir().unwrap();
    let daemon = FakeDaemon::default();
    let socket = socket_in(&dir);
    let starting = daemon.clone();
    let start = move || {
        starting.listen(&socket);
        async { Ok(()) }
    };
    assert_eq!(builder(&dir).connect().await.unwrap_err().code(), "DAEMON_UNREACHABLE");
    let client = builder(&dir).on_unreachable(start).connect().await.unwrap();
    fs::remove_file(socket_in(&dir)).unwrap();
    daemon.drop_connections();
    client.destroy_session("hs1_a").await.unwrap();
    assert!(socket_in(&dir).exists());
}

#[tokio::test]
async fn a_wrong_token_fails_the_connect() {
    let (client, _daemon, _dir) = connected([]).await;
    let wrong = Client::connect(client.address().clone(), Token::new("other").unwrap()).await;
    assert_eq!(wrong.unwrap_err().code(), "INVALID_API_KEY");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_socket_path_may_be_longer_than_sun_path() {
    let (_client, _daemon, dir) = connected([]).await;
    let long = dir.path().join("d".repeat(200));
    fs::create_dir(&long).unwrap();
    fs::rename(socket_in(&dir), long.join("agentd.sock")).unwrap();
    let address = Address::Unix(long.join("agentd.sock"));
    assert_eq!(Client::connect(address, Token::new(TOKEN).unwrap()).await.unwrap().daemon().pid, 7);
}

#[tokio::test]
async fn a_web_server_is_told_apart_from_a_daemon() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string().parse().unwrap();
    tokio::spawn(async move {
        let (mut peer, _) = listener.accept().await.unwrap();
        peer.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n").await.unwrap();
        drop(peer);
        std::future::pending::<()>().await;
    });
    let error = Client::connect(address, Token::new(TOKEN).unwrap()).await.unwrap_err();
    assert_eq!(error.code(), "NOT_AGENTD");
}

#[tokio::test]
async fn a_repeated_command_says_so_only_after_a_try_that_may_have_started_it() {
    let (client, daemon, _dir) =
        connected([Fault::Reject { retryable: true }, Fault::Disconnect]).await;
    client.start_exec(Default::default()).await.unwrap();
    assert_eq!(daemon.seen(), ["false", "false", "true"]);
}
