//! The S3 store against a loopback server that gives responses which MinIO cannot be made to give.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::thread;
use std::time::Duration;

use agentd_checkpoint::{Journal, Result, Store};

/// What the server does with one request.
#[derive(Clone, Copy)]
enum ServerStep {
    /// Responds with this status and body.
    Respond(u16, &'static str),
    /// Responds with the body of the last write.
    Echo,
    /// Reads the request, and closes the connection.
    HangUp,
    /// Reads the request at 512 KiB a second, and responds with this status.
    ReadSlowly(u16),
}

const ALREADY_EXISTS: ServerStep = ServerStep::Respond(412, "");
const STORED: ServerStep = ServerStep::Respond(200, "");
const ONE_RECORD: ServerStep = ServerStep::Respond(
    200,
    "<ListBucketResult><Contents><Key>journal/00000000000000000001</Key><Size>1</Size>\
     <LastModified>2020-01-01T00:00:00Z</LastModified></Contents></ListBucketResult>",
);

async fn open(script: &'static [ServerStep]) -> Result<Store> {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || serve(&listener, script));
    let variables = [
        ("AWS_ENDPOINT", endpoint.as_str()),
        ("AWS_ACCESS_KEY_ID", "the-key"),
        ("AWS_SECRET_ACCESS_KEY", "the-secret"),
    ];
    Store::open_with("s3://bucket", variables.map(|(a, b)| (a.into(), b.into())).into()).await
}

fn serve(listener: &TcpListener, script: &[ServerStep]) {
    let mut written = Vec::new();
    for step in script {
        let mut connection = BufReader::new(listener.accept().unwrap().0);
        let head =
            connection.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty());
        let length =
            head.filter_map(|line| line.strip_prefix("content-length: ")?.parse().ok()).last();
        if let Some(length @ 1..) = length {
            written = vec![0; length];
            for piece in written.chunks_mut(64 << 10) {
                connection.read_exact(piece).unwrap();
                if matches!(step, ServerStep::ReadSlowly(_)) {
                    thread::sleep(Duration::from_millis(125));
                }
            }
        }
        let (status, body) = match step {
            ServerStep::Respond(status, body) => (*status, body.as_bytes()),
            ServerStep::Echo => (206, &written[..]),
            ServerStep::ReadSlowly(status) => (*status, &[][..]),
            ServerStep::HangUp => continue,
        };
        let size = body.len();
        let last = body.len().saturating_sub(1);
        let head = format!(
            "HTTP/1.1 {status} X\r\nconnection: close\r\netag: \"e\"\r\ncontent-length: {size}\r\n\
             content-range: bytes 0-{last}/{size}\r\n\r\n"
        );
        connection.get_mut().write_all(&[head.as_bytes(), body].concat()).unwrap();
    }
}

async fn append(script: &'static [ServerStep], size: usize) -> u64 {
    let mut journal = Journal::new(open(script).await.unwrap());
    journal.append(vec![0; size].into()).await.unwrap().get()
}

#[tokio::test]
async fn a_store_that_overwrites_is_refused() {
    open(&[STORED, ALREADY_EXISTS]).await.unwrap();
    let error = open(&[STORED, STORED]).await.unwrap_err().to_string();
    assert!(error.contains("ignores create-only writes"), "{error}");
}

#[tokio::test]
async fn a_conflict_or_an_overload_is_tried_again() {
    let script = &[
        ALREADY_EXISTS,
        ServerStep::Respond(409, ""),
        ServerStep::Respond(503, ""),
        STORED,
        ONE_RECORD,
    ];
    assert_eq!(append(script, 1).await, 1);
}

#[tokio::test]
async fn a_write_that_meets_its_own_first_try_has_succeeded() {
    assert_eq!(
        append(
            &[ALREADY_EXISTS, ServerStep::HangUp, ALREADY_EXISTS, ServerStep::Echo, ONE_RECORD],
            1
        )
        .await,
        1
    );
}

#[tokio::test]
async fn a_listing_goes_on_past_an_empty_page_and_ends_at_an_empty_token() {
    const EMPTY: &str =
        "<ListBucketResult><NextContinuationToken>more</NextContinuationToken></ListBucketResult>";
    const LAST: &str = "<ListBucketResult><CommonPrefixes><Prefix>one/</Prefix></CommonPrefixes>\
                        <NextContinuationToken></NextContinuationToken></ListBucketResult>";
    let store =
        open(&[ALREADY_EXISTS, ServerStep::Respond(200, EMPTY), ServerStep::Respond(200, LAST)])
            .await
            .unwrap();
    assert_eq!(store.list_prefixes(None, 10).await.unwrap(), ["one"]);
}

#[tokio::test]
async fn an_upload_may_take_longer_than_the_stall_timeout() {
    assert_eq!(
        append(&[ALREADY_EXISTS, ServerStep::ReadSlowly(200), ONE_RECORD], 6 << 20).await,
        1
    );
}

#[tokio::test]
async fn an_upload_is_tried_again_however_long_it_took() {
    let script = &[
        ALREADY_EXISTS,
        ServerStep::ReadSlowly(503),
        ServerStep::ReadSlowly(409),
        STORED,
        ONE_RECORD,
    ];
    assert_eq!(append(script, 2 << 20).await, 1);
}

#[tokio::test]
async fn an_error_body_that_quotes_the_credentials_is_not_shown() {
    const BODY: &str = "<Error><Code>InvalidToken</Code><Id>the-key</Id></Error>";
    let error = open(&[ServerStep::Respond(400, BODY)]).await.unwrap_err();
    let text = format!("{error} {error:?}");
    assert!(text.contains("InvalidToken") && !text.contains("the-key"), "{text}");
}
