//! Shows the daemon's progress on a terminal while a command waits for it.

use std::{
    fmt,
    io::{self, IsTerminal},
    pin::pin,
    time::Duration,
};

use agentd_client::{Client, v1::WatchProgressResponse};
use indicatif::{ProgressBar, ProgressFinish, ProgressState, ProgressStyle};
use tokio::time::sleep;

use crate::output::text::one_line;

/// Work that ends sooner shows no bar, which would only flicker.
const DELAY: Duration = Duration::from_millis(200);
const MEASURED: &str = "{operation} [{wide_bar}] {bytes}/{total_bytes}";
const UNMEASURED: &str = "{operation} {elapsed}";

pub struct Bar<'a> {
    client: &'a Client,
    reference: String,
    only: Option<&'static str>,
}

impl<'a> Bar<'a> {
    pub fn new(client: &'a Client, reference: &str) -> Self {
        Self { client, reference: reference.to_owned(), only: None }
    }

    /// Leaves out the session's other operations.
    pub fn only(self, operation: &'static str) -> Self {
        Self { only: Some(operation), ..self }
    }

    /// Does `work`, and clears the bar before it returns.
    pub async fn during<T>(self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        tokio::select! {
            biased;
            done = &mut work => done,
            // The work goes on without a bar if its progress cannot be had.
            _ = self.follow(), if io::stderr().is_terminal() => work.await,
        }
    }

    async fn follow(&self) -> Result<(), agentd_client::Error> {
        sleep(DELAY).await;
        let mut reports = self.client.watch_progress(&self.reference).await?;
        let mut shown = None;
        while let Some(report) = reports.next().await? {
            let operation = report.operation.as_str();
            if operation.is_empty() || self.only.is_some_and(|only| only != operation) {
                shown = None;
            } else {
                let new = || ProgressBar::no_length().with_finish(ProgressFinish::AndClear);
                draw(shown.get_or_insert_with(new), &report);
            }
        }
        Ok(())
    }
}

fn draw(bar: &ProgressBar, report: &WatchProgressResponse) {
    let template = if report.total_bytes == 0 { UNMEASURED } else { MEASURED };
    // Setting a message would draw the bar once more, before it has its numbers.
    let operation = one_line(&report.operation);
    let name =
        move |_: &ProgressState, out: &mut dyn fmt::Write| out.write_str(&operation).unwrap_or(());
    if let Ok(style) = ProgressStyle::with_template(template) {
        bar.set_style(style.with_key("operation", name).progress_chars("=> "));
    }
    bar.update(|state| {
        state.set_len(report.total_bytes);
        state.set_pos(report.done_bytes);
    });
}
