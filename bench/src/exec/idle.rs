//! A daemon with nothing to do: how soon it answers, what it holds, and how often it wakes.

use std::thread::sleep;
use std::time::{Duration, Instant};

use tokio::runtime::Runtime;

use super::peer::{NAME, Peer};
use crate::Error;
use crate::machine::Machine;
use crate::programs::{Server, when_ready};
use crate::table::{Figure, Row};
use crate::timing::medians;

const START_ROUNDS: usize = 30;
/// Longer than tokio keeps a spare thread.
const SETTLE: Duration = Duration::from_secs(11);
const WATCH_SECONDS: u64 = 20;

pub fn rows(machine: &Machine, runtime: &Runtime) -> Result<Vec<Row>, Error> {
    let start_ours = || -> Result<_, Error> {
        let (mut serve, start) = (machine.agentd()?, Instant::now());
        let server = Server::start(serve.arg("serve"))?;
        when_ready(|| std::os::unix::net::UnixStream::connect(machine.path("state/agentd.sock")))?;
        // Connecting includes a call.
        runtime.block_on(machine.connect())?;
        Ok((start.elapsed(), server))
    };
    let [ours, theirs] = medians(
        START_ROUNDS,
        [&mut || Ok(start_ours()?.0), &mut || Ok(Peer::start(machine)?.ready_after)],
    )?;
    let task = "From start to first answer";
    let mut rows = vec![
        Row::limited(task, ours.into(), Duration::from_millis(15).into()),
        Row::new(task, ours, NAME, theirs, None),
    ];

    let (ours, theirs) = (start_ours()?.1, Peer::start(machine)?.server);
    sleep(SETTLE);
    let before = ours.wakes()?;
    sleep(Duration::from_secs(WATCH_SECONDS));
    let wakes = Figure::Count(ours.wakes()?.saturating_sub(before));
    rows.push(Row::limited("Idle, wakes in 20 s", wakes, Figure::Count(WATCH_SECONDS)));
    let sizes = |field| -> Result<_, Error> {
        Ok((Figure::Bytes(ours.memory(field)?), Figure::Bytes(theirs.memory(field)?)))
    };
    let (task, resident, private) = ("Idle, resident memory", sizes("VmRSS")?, sizes("RssAnon")?);
    rows.push(Row::limited(task, resident.0, Figure::Bytes(10 << 20)));
    rows.push(Row::new(task, resident.0, NAME, resident.1, None));
    rows.push(Row::new("Of that, its own", private.0, NAME, private.1, None));
    Ok(rows)
}
