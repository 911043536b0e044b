//! The S3 store against a loopback server that answers as MinIO cannot be made to.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::thread;
use std::time::Duration;

use agentd_checkpoint::{Journal, Result, Store};

/// What the server does with one request.
#[derive(Clone, Copy)]
enum Step {
    Answer(u16, &'static str),
    /// Answers 200 with the body of the last write.
    Echo,
    /// Takes the request, and closes the connection.
    HangUp,
    /// Takes the request at 512 KiB a second, and answers with this status.
    Dawdle(u16),
}

const TAKEN: Step = Step::Answer(412, "");
const STORED: Step = Step::Answer(200, "");
const ONE_RECORD: Step = Step::Answer(
    200,
    "<ListBucketResult><Contents><Key>journal/00000000000000000001</Key><Size>1</Size>\
     <LastModified>2020-01-01T00:00:00Z</LastModified></Contents></ListBucketResult>",
);

async fn open(script: &'static [Step]) -> Result<Store> {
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

fn serve(listener: &TcpListener, script: &[Step]) {
    let mut written = Vec::new();
    for step in script {
        let mut connection = BufReader::new(listener.accept().unwrap().0);
        let head = connection.by_ref().lines().map(Result::unwrap).take_while(|l| !l.is_empty());
        let length = head.filter_map(|l| l.strip_prefix("content-length: ")?.parse().ok()).last();
        if let Some(length @ 1..) = length {
            written = vec![0; length];
            for piece in written.chunks_mut(64 << 10) {
                connection.read_exact(piece).unwrap();
                if matches!(step, Step::Dawdle(_)) {
                    thread::sleep(Duration::from_millis(125));
                }
            }
        }
        let (status, body) = match step {
            Step::Answer(status, body) => (*status, body.as_bytes()),
            Step::Echo => (206, &written[..]),
            Step::Dawdle(status) => (*status, &[][..]),
            Step::HangUp => continue,
        };
        let (size, last) = (body.len(), body.len().saturating_sub(1));
        let head = format!(
            "HTTP/1.1 {status} X\r\nconnection: close\r\netag: \"e\"\r\ncontent-length: {size}\r\n\
             content-range: bytes 0-{last}/{size}\r\n\r\n"
        );
        connection.get_mut().write_all(&[head.as_bytes(), body].concat()).unwrap();
    }
}

async fn append(script: &'static [Step], size: usize) -> u64 {
    let mut journal = Journal::new(open(script).await.unwrap());
    journal.append(vec![0; size].into()).await.unwrap().get()
}

#[tokio::test]
async fn a_store_that_overwrites_is_refused() {
    open(&[STORED, TAKEN]).await.unwrap();
    let error = open(&[STORED, STORED]).await.unwrap_err().to_string();
    assert!(error.contains("ignores create-only writes"), "{error}");
}

#[tokio::test]
async fn a_conflict_or_an_overload_is_tried_again() {
    let script = &[TAKEN, Step::Answer(409, ""), Step::Answer(503, ""), STORED, ONE_RECORD];
    assert_eq!(append(script, 1).await, 1);
}

#[tokio::test]
async fn a_write_that_meets_its_own_first_try_has_succeeded() {
    assert_eq!(append(&[TAKEN, Step::HangUp, TAKEN, Step::Echo, ONE_RECORD], 1).await, 1);
}

#[tokio::test]
async fn a_listing_goes_on_past_an_empty_page_and_ends_at_an_empty_token() {
    const EMPTY: &str =
        "<ListBucketResult><NextContinuationToken>more</NextContinuationToken></ListBucketResult>";
    const LAST: &str = "<ListBucketResult><CommonPrefixes><Prefix>one/</Prefix></CommonPrefixes>\
                        <NextContinuationToken></NextContinuationToken></ListBucketResult>";
    let store = open(&[TAKEN, Step::Answer(200, EMPTY), Step::Answer(200, LAST)]).await.unwrap();
    assert_eq!(store.list_prefixes(None, 10).await.unwrap(), ["one"]);
}

#[tokio::test]
async fn an_upload_may_take_longer_than_silence_may() {
    assert_eq!(append(&[TAKEN, Step::Dawdle(200), ONE_RECORD], 6 << 20).await, 1);
}

#[tokio::test]
async fn an_upload_is_tried_again_however_long_it_took() {
    let script = &[TAKEN, Step::Dawdle(503), Step::Dawdle(409), STORED, ONE_RECORD];
    assert_eq!(append(script, 2 << 20).await, 1);
}

#[tokio::test]
async fn a_refusal_that_quotes_the_credentials_is_not_repeated() {
    const BODY: &str = "<Error><Code>InvalidToken</Code><Id>the-key</Id></Error>";
    let error = open(&[Step::Answer(400, BODY)]).await.unwrap_err();
    let text = format!("{error} {error:?}");
    assert!(text.contains("InvalidToken") && !text.contains("the-key"), "{text}");
}
