//! How long a message takes to reach its agent, and a sleeping session to be ready for one.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use agentd_checkpoint::{Journal, Store};
use agentd_client::Client;
use agentd_client::v1::{RestoreSessionRequest, SendMessageRequest, State};
use agentd_tests::{Agent, model::Model};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::runtime::Runtime;
use tokio::time::{sleep, timeout};

use crate::machine::Machine;
use crate::table::{Row, Table};
use crate::{Error, programs, timing};

const SEND_ROUNDS: usize = 50;
const WAKE_ROUNDS: usize = 15;
/// About the size of the record of a short message.
const RECORD_BYTES: usize = 1024;
const WORKSPACE_FILES: usize = 100;
const DEADLINE: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(1);

pub fn run() -> Result<Table, Error> {
    let machine = Machine::new()?;
    let model = Model::start()?;
    Agent::Pi.write_settings(&machine.directory("home")?, model.address())?;
    let _server = machine.serve()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let client = runtime.block_on(machine.connect())?;
    Ok(Table { rows: vec![send(&machine, &runtime, &client)?, wake(&machine, &runtime, &client)?] })
}

fn send(machine: &Machine, runtime: &Runtime, client: &Client) -> Result<Row, Error> {
    let workspace = machine.directory("plain")?;
    let fifo = workspace.join("heard");
    programs::run(Command::new("mkfifo").arg(&fifo))?;
    let mut heard = {
        let _context = runtime.enter();
        pipe::OpenOptions::new().read_write(true).open_receiver(fifo)?
    };
    let session = machine.session(&workspace, &["--", "sh", "-c", "exec cat > heard"])?;
    let mut deliver = || {
        runtime.block_on(async {
            let start = Instant::now();
            let arrival = async {
                let read = timeout(DEADLINE, heard.read_exact(&mut [0; b"hello\n".len()])).await;
                read.map_err(|_| Error::NoFigure("the message at the agent's stdin"))??;
                Ok(start.elapsed())
            };
            Ok(tokio::try_join!(say_hello(client, &session), arrival)?.1)
        })
    };

    let store = machine.directory("journal")?.display().to_string();
    let mut journal = Journal::new(runtime.block_on(Store::open(&store))?.with_prefix("peer"));
    let mut append = || {
        let start = Instant::now();
        runtime.block_on(journal.append(vec![b'x'; RECORD_BYTES].into()))?;
        let time = start.elapsed();
        runtime.block_on(journal.trim(&[]))?;
        Ok(time)
    };

    let [ours, peer] = timing::medians(SEND_ROUNDS, [&mut deliver, &mut append])?;
    Ok(Row::new("Message to stdin", ours, "one journal append", peer))
}

fn wake(machine: &Machine, runtime: &Runtime, client: &Client) -> Result<Row, Error> {
    let workspace = machine.directory("project")?;
    for number in 0..WORKSPACE_FILES {
        fs::write(workspace.join(number.to_string()), format!("line {number}\n").repeat(500))?;
    }
    let session = machine.session(&workspace, &[])?;
    runtime.block_on(say_hello(client, &session))?;
    let hibernate = || programs::run(machine.agentd()?.args(["session", "hibernate", &session]));
    hibernate()?;
    let mut restore = || {
        fs::remove_dir_all(&workspace)?;
        let ready = runtime.block_on(async { timeout(DEADLINE, restore(client, &session)).await });
        let time = ready.map_err(|_| Error::NoFigure("the session idle after its wake"))??;
        hibernate().map(|_| time)
    };

    programs::run(machine.pi()?.args(["--print", "hello"]))?;
    let [ours, peer] = timing::medians(WAKE_ROUNDS, [&mut restore, &mut || start_pi(machine)])?;
    Ok(Row::new("Wake", ours, "pi's own start", peer))
}

/// Sends a message and waits until it is acknowledged, so that its commit does not fall in the next
/// measurement.
async fn say_hello(client: &Client, session: &str) -> Result<(), Error> {
    let r#ref = session.into();
    let text = "hello".into();
    let request = SendMessageRequest { r#ref, text, wait: true, ..Default::default() };
    client.send_message(request).await?;
    Ok(())
}

async fn restore(client: &Client, session: &str) -> Result<Duration, Error> {
    let start = Instant::now();
    let request = RestoreSessionRequest { r#ref: session.into(), ..Default::default() };
    client.restore_session(request).await?;
    while client.get_session(session).await?.state() != State::Idle {
        sleep(POLL).await;
    }
    Ok(start.elapsed())
}

/// The time from the start of `pi` to its first reply.
pub fn start_pi(machine: &Machine) -> Result<Duration, Error> {
    let mut command = machine.pi()?;
    command.args(["--mode", "rpc", "--continue"]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let start = Instant::now();
    let mut pi = command.spawn()?;
    let mut time = None;
    if let (Some(stdin), Some(stdout)) = (&mut pi.stdin, &mut pi.stdout) {
        stdin.write_all(b"{\"type\":\"get_state\"}\n")?;
        let mut lines = BufReader::new(stdout).lines().map_while(Result::ok);
        time = lines.any(|line| line.contains("\"success\":true")).then(|| start.elapsed());
    }
    pi.kill()?;
    pi.wait()?;
    time.ok_or(Error::NoFigure("the reply of pi to get_state"))
}
