//! `FileService`.
