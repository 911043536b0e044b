//! Reads and changes the files of a workspace.
