//! The calls of `GitService`.
