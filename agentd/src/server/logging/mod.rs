//! Writes the daemon's log to stderr, one line for each event.

mod line;
mod rotation;

use std::{
    env,
    io::{self, IsTerminal, Write},
};

use tracing::{Event, Level, Subscriber, span};
use tracing_subscriber::{
    Layer,
    filter::Targets,
    layer::{Context, SubscriberExt},
    registry::LookupSpan,
    util::SubscriberInitExt,
};

use self::line::Fields;
use crate::config::{Config, LogFormat};

pub fn start(config: &Config) {
    let args = &config.args;
    let logger = Logger {
        format: args.log_format,
        has_colour: io::stderr().is_terminal()
            && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()),
        file: args.on_demand.then(|| config.state_dir.join("daemon.log")),
    };
    // Below `info` the HTTP libraries describe what is on the wire, where the secrets are.
    let levels = Targets::new()
        .with_default(args.log_level.min(Level::INFO))
        .with_target("agentd", args.log_level);
    // A warning needs its session's span, which is at `info`.
    let levels = tracing_subscriber::filter::filter_fn(move |it| {
        (it.is_span() && it.name() == "session") || levels.would_enable(it.target(), it.level())
    });
    tracing_subscriber::registry().with(logger).with(levels).init();
}

struct Logger {
    format: LogFormat,
    has_colour: bool,
    /// The file that stderr is, if nobody else looks after its size.
    file: Option<std::path::PathBuf>,
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Logger {
    fn on_new_span(&self, attributes: &span::Attributes, id: &span::Id, context: Context<S>) {
        let mut fields = Fields::default();
        attributes.record(&mut fields);
        if let Some(span) = context.span(id) {
            span.extensions_mut().insert(fields);
        }
    }

    fn on_event(&self, event: &Event, context: Context<S>) {
        let mut fields = Fields::default();
        for span in context.event_scope(event).into_iter().flat_map(|scope| scope.from_root()) {
            span.extensions().get().into_iter().for_each(|outer| fields.inherit(outer));
        }
        event.record(&mut fields);
        let level = *event.metadata().level();
        let line = match self.format {
            LogFormat::Text => fields.text(level, self.has_colour),
            LogFormat::Json => fields.json(level),
        };
        // There is nowhere to report that the log cannot be written.
        let mut stderr = io::stderr().lock();
        if let Some(file) = &self.file {
            rotation::make_room(file).ok();
        }
        stderr.write_all(line.as_bytes()).ok();
    }
}
