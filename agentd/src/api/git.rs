//! `GitService`.
