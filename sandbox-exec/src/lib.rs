//! Runs a command under Landlock and seccomp, without privileges.
