//! `top`: every session at a glance, and the inside of one.
//!
//! `feeds` and `focus` ask the daemon, `board` holds what they learn, and `view` draws it.

mod action;
mod board;
mod feeds;
mod focus;
mod keys;
mod log;
mod output;
mod panes;
mod screen;
mod table;
mod usage;
mod view;

use std::{process::ExitCode, time::Duration};

use agentd_client::Client;
use tokio::{
    sync::{mpsc, watch},
    task::JoinSet,
    time::{Instant, sleep_until},
};

use self::{
    board::Board,
    focus::Focus,
    keys::Wish,
    screen::{Input, Screen},
};
use crate::{CliError, Globals, route::Daemon};

/// The shortest time between two frames.
const FRAME: Duration = Duration::from_millis(50);
/// How many updates may wait for the next frame.
const MAX_UPDATES: usize = 256;
/// How many actions may be under way at once.
const MAX_ACTIONS: usize = 8;

#[derive(Debug, clap::Args)]
pub struct Top {}

impl Top {
    pub async fn run(self, globals: &Globals) -> Result<ExitCode, CliError> {
        if globals.json || !Screen::is_available() {
            let fix =
                "Run it in one without --json, or use `agentd session list` or `session watch`.";
            return Err(CliError::invalid("top draws on a terminal", fix));
        }
        let client = Daemon::connect(globals).await?.client;
        let input = Input::listen()?;
        show(&client, Screen::enter()?, input).await
    }
}

async fn show(client: &Client, mut screen: Screen, mut input: Input) -> Result<ExitCode, CliError> {
    let (sender, mut updates) = mpsc::channel(MAX_UPDATES);
    let to_sample = watch::Sender::new(Vec::new());
    let mut feeds = JoinSet::new();
    feeds.spawn(feeds::sessions(client.clone(), sender.clone()));
    feeds.spawn(feeds::pulse(client.clone(), sender.clone()));
    feeds.spawn(feeds::usage(client.clone(), to_sample.subscribe(), sender));
    let (mut board, mut focus, mut actions) = (Board::default(), Focus::default(), JoinSet::new());
    let (mut next_frame, mut is_stale) = (Instant::now(), true);
    loop {
        tokio::select! {
            biased;
            event = input.next() => match keys::interpret(event?, &mut board) {
                Some(Wish::Leave(status)) => return Ok(status),
                Some(Wish::Refresh) => focus.refresh(),
                Some(Wish::Act(action, reference)) if actions.len() < MAX_ACTIONS => {
                    board.note = Some(Ok(action.announce(&reference)));
                    actions.spawn(action.perform(client.clone(), reference));
                }
                Some(Wish::Act(..)) => board.note = Some(Err("Too many actions are under way.".into())),
                None => {}
            },
            () = sleep_until(next_frame), if is_stale => {
                board.arrange();
                if focus.follow(client, board.selected()) {
                    (board.panes, board.scroll) = Default::default();
                }
                (screen, board) = screen.draw(board).await?;
                to_sample.send_replace(board.visible_and_running());
                (next_frame, is_stale) = (Instant::now() + FRAME, false);
                continue;
            }
            Some(Ok(outcome)) = actions.join_next() => board.note = Some(outcome),
            Some(update) = updates.recv() => board.apply(update),
            Some(pane) = focus.next() => board.panes.set(pane),
        }
        is_stale = true;
    }
}
