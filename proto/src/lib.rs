//! The agentd.v1 gRPC API: messages, clients and servers.
