//! The commands of the agentd binary.
