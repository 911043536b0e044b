//! The operator's terminal: taken over, drawn on, listened to, and put back as it was.

use std::{
    env,
    io::{self, BufWriter, Stdout},
    mem::ManuallyDrop,
    panic,
    process::ExitCode,
    sync::OnceLock,
    thread,
};

use crossterm::{
    cursor,
    event::{self, KeyEvent},
    execute,
    terminal::{self, EnterAlternateScreen, LeaveAlternateScreen},
};
use futures_util::{FutureExt, future::BoxFuture};
use ratatui::{Terminal, backend::CrosstermBackend, style::Color};
use tokio::{sync::mpsc, task::spawn_blocking};

use super::{board::Board, view};
use crate::{CliError, exit};

const MAX_WAITING_KEYS: usize = 64;

/// A panic's message, which would be lost with the alternate screen.
static PANIC: OnceLock<String> = OnceLock::new();

pub struct Screen {
    /// Its own `drop` panics on a terminal that has hung up.
    terminal: ManuallyDrop<Terminal<CrosstermBackend<BufWriter<Stdout>>>>,
    has_colour: bool,
}

impl Screen {
    pub fn is_available() -> bool {
        let is_dumb = env::var_os("TERM").is_some_and(|term| term == "dumb");
        crate::terminal::is_present() && !is_dumb
    }

    pub fn enter() -> Result<Self, CliError> {
        let failed = |cause| CliError::system("set up the terminal", cause);
        let backend = CrosstermBackend::new(BufWriter::new(io::stdout()));
        let terminal = ManuallyDrop::new(Terminal::new(backend).map_err(failed)?);
        let has_colour = env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        let screen = Self { terminal, has_colour };
        panic::set_hook(Box::new(|panic| drop(PANIC.set(panic.to_string()))));
        terminal::enable_raw_mode().map_err(failed)?;
        let clear = terminal::Clear(terminal::ClearType::All);
        execute!(io::stdout(), EnterAlternateScreen, clear).map_err(failed)?;
        Ok(screen)
    }

    /// Draws on another thread, since a slow terminal blocks.
    pub async fn draw(mut self, mut board: Board) -> Result<(Self, Board), CliError> {
        let drawn = spawn_blocking(move || {
            self.terminal.draw(|frame| {
                view::draw(frame, &mut board);
                if !self.has_colour {
                    let cells = frame.buffer_mut().content.iter_mut();
                    cells.for_each(|cell| (cell.fg, cell.bg) = (Color::Reset, Color::Reset));
                }
            })?;
            Ok::<_, io::Error>((self, board))
        });
        let drawn = drawn.await.map_err(io::Error::from).flatten();
        drawn.map_err(|cause| CliError::system("draw on the terminal", cause))
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        // These fail only if the terminal is gone.
        execute!(io::stdout(), LeaveAlternateScreen, cursor::Show).ok();
        terminal::disable_raw_mode().ok();
        if let Some(message) = PANIC.get() {
            CliError::new("INTERNAL", message, "Report this as a bug.").report();
        }
    }
}

pub enum Event {
    Key(KeyEvent),
    Resized,
    Signalled(ExitCode),
}

/// Keys, and the signals that would otherwise end the process with the terminal still raw.
pub struct Input {
    events: mpsc::Receiver<io::Result<event::Event>>,
    signalled: BoxFuture<'static, ExitCode>,
}

impl Input {
    pub fn listen() -> Result<Self, CliError> {
        let signalled = exit::on_signal()?.boxed();
        let (sender, events) = mpsc::channel(MAX_WAITING_KEYS);
        thread::Builder::new()
            .spawn(move || while sender.blocking_send(event::read()).is_ok() {})
            .map_err(|cause| CliError::system("start a thread", cause))?;
        Ok(Self { events, signalled })
    }

    /// Cancel-safe.
    pub async fn next(&mut self) -> Result<Event, CliError> {
        tokio::select! {
            biased;
            status = &mut self.signalled => Ok(Event::Signalled(status)),
            Some(event) = self.events.recv() => match event {
                Ok(event::Event::Key(key)) => Ok(Event::Key(key)),
                Ok(_) => Ok(Event::Resized),
                Err(cause) => Err(CliError::system("read the terminal", cause)),
            },
        }
    }
}
