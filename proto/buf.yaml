version: v2
lint:
  use: [STANDARD, COMMENTS]
breaking:
  use: [FILE]
  # The first release, which is the baseline, set no idempotency level. Marking its read-only methods
  # changes nothing on the wire, and a test of the daemon pins the set. Remove this exception when the
  # baseline next moves.
  ignore_only:
    RPC_SAME_IDEMPOTENCY_LEVEL:
      - agentd/v1/agent.proto
      - agentd/v1/checkpoint.proto
      - agentd/v1/daemon.proto
      - agentd/v1/exec.proto
      - agentd/v1/file.proto
      - agentd/v1/git.proto
      - agentd/v1/session.proto
