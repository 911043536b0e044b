//! Runs git in a session's sandbox.
