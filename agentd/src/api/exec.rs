//! `ExecService`.
