//! The calls of `ExecService`.
