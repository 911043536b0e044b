//! A typed async client for agentd that reconnects and resumes.
