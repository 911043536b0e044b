//! End-to-end tests of the agentd and sandbox-exec binaries.
