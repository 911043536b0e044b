//! The operator's terminal: taken over, drawn on, listened to, and put back as it was.

use std::{
    env,
    io::{self, BufWriter, IsTerminal, Stdout},
    mem::ManuallyDrop,
    panic,
    sync::OnceLock,
    task::Poll,
    thread,
};

use crossterm::{
    cursor,
    event::{self, KeyEvent},
    execute,
    terminal::{self, EnterAlternateScreen, LeaveAlternateScreen},
};
use nix::sys::signal::Signal;
use ratatui::{Terminal, backend::CrosstermBackend, style::Color};
use tokio::{signal::unix, sync::mpsc, task::spawn_blocking};

use super::{board::Board, view};
use crate::Refusal;

const ENDING_SIGNALS: [Signal; 4] =
    [Signal::SIGHUP, Signal::SIGINT, Signal::SIGQUIT, Signal::SIGTERM];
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
        io::stdin().is_terminal() && io::stdout().is_terminal() && !is_dumb
    }

    pub fn enter() -> Result<Self, Refusal> {
        let failed = |cause| Refusal::system("set up the terminal", cause);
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
    pub async fn draw(mut self, mut board: Board) -> Result<(Self, Board), Refusal> {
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
        drawn.map_err(|cause| Refusal::system("draw on the terminal", cause))
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        // These fail only if the terminal is gone.
        execute!(io::stdout(), LeaveAlternateScreen, cursor::Show).ok();
        terminal::disable_raw_mode().ok();
        if let Some(message) = PANIC.get() {
            Refusal::new("INTERNAL", message, "Report this as a bug.").report();
        }
    }
}

pub enum Event {
    Key(KeyEvent),
    Resized,
    Signalled(Signal),
}

/// Keys, and the signals that would otherwise end the process with the terminal still raw.
pub struct Input {
    events: mpsc::Receiver<io::Result<event::Event>>,
    signals: Vec<(Signal, unix::Signal)>,
}

impl Input {
    pub fn listen() -> Result<Self, Refusal> {
        let listen = |signal| Ok((signal, unix::signal((signal as i32).into())?));
        let signals = ENDING_SIGNALS.into_iter().map(listen).collect::<io::Result<_>>();
        let signals = signals.map_err(|cause| Refusal::system("handle signals", cause))?;
        let (sender, events) = mpsc::channel(MAX_WAITING_KEYS);
        thread::Builder::new()
            .spawn(move || while sender.blocking_send(event::read()).is_ok() {})
            .map_err(|cause| Refusal::system("start a thread", cause))?;
        Ok(Self { events, signals })
    }

    /// Cancel-safe.
    pub async fn next(&mut self) -> Result<Event, Refusal> {
        let signalled = std::future::poll_fn(|context| {
            let mut signals = self.signals.iter_mut();
            let heard =
                signals.find_map(|(it, heard)| heard.poll_recv(context).is_ready().then_some(*it));
            heard.map_or(Poll::Pending, Poll::Ready)
        });
        tokio::select! {
            biased;
            signal = signalled => Ok(Event::Signalled(signal)),
            Some(event) = self.events.recv() => match event {
                Ok(event::Event::Key(key)) => Ok(Event::Key(key)),
                Ok(_) => Ok(Event::Resized),
                Err(cause) => Err(Refusal::system("read the terminal", cause)),
            },
        }
    }
}
