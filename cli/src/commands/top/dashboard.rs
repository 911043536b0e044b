//! Everything that one frame shows.

use super::{action::StatusMessage, panes::Panes, session_list::SessionList};

#[derive(Default)]
pub struct Dashboard {
    pub sessions: SessionList,
    pub panes: Panes,
    pub zoom: Zoom,
    /// How many lines the zoomed pane is scrolled from where it starts.
    pub scroll: usize,
    /// Whether keys go to the filter.
    pub is_editing_filter: bool,
    pub status_message: Option<StatusMessage>,
    /// Why the daemon does not answer, during an outage.
    pub outage: Option<String>,
}

/// Which pane, if any, fills the screen.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Zoom {
    #[default]
    None,
    Output,
    Files,
    Git,
}
