//! Tells the user of `send --wait` about each approval that holds the session up.

use std::time::Duration;

use agentd_client::{
    Client,
    v1::{Approval, AttachRequest, event::Kind},
};
use tokio::time::sleep;

use crate::{
    CliError,
    alongside::alongside,
    output::text::{escape_line, truncate},
    stdio,
};

/// A turn that ends sooner than this costs no extra calls.
const FOLLOW_AFTER: Duration = Duration::from_millis(500);
/// How much of an approval's details is shown. `session inspect` shows them all.
const MAX_DETAIL_COLUMNS: usize = 500;

/// Prints a notice on stderr for each approval that is open while `work` runs.
pub async fn during<T>(client: &Client, reference: &str, work: impl Future<Output = T>) -> T {
    alongside(work, follow(client, reference)).await
}

async fn follow(client: &Client, reference: &str) -> Result<(), CliError> {
    sleep(FOLLOW_AFTER).await;
    let session = client.get_session(reference).await?;
    for approval in &session.approvals {
        print_notice(reference, approval).await?;
    }
    let mut attachment = client.attach(AttachRequest {
        r#ref: reference.to_owned(),
        after: session.last_seq,
        follow: true,
        owner: false,
    });
    while let Some(events) = attachment.next().await? {
        for event in events {
            if let Some(Kind::Approval(approval)) = event.kind
                && !session.approvals.contains(&approval)
            {
                print_notice(reference, &approval).await?;
            }
        }
    }
    Ok(())
}

async fn print_notice(reference: &str, approval: &Approval) -> Result<(), CliError> {
    let detail = truncate(&approval.detail, MAX_DETAIL_COLUMNS);
    stdio::notice(escape_line(&format!("an approval is needed: {} {detail}", approval.title)))
        .await?;
    stdio::notice(format!("answer with `agentd session approve {reference}`, or with `deny`")).await
}
