# docker build -t agentd .                          the daemon, with git, Node and pi
# docker build --build-arg AGENTS="codex pi" .      the same, with these agents
# docker build --target binaries --output dist .    only the two static binaries
#
# Both base images must be Debian or derived from it. The second must have Node 22.19 or later.
ARG RUST_IMAGE=docker.io/library/rust:1.95-bookworm
ARG NODE_IMAGE=docker.io/library/node:22-bookworm-slim
# An image with the two binaries at its root. Name one to skip the compilation.
ARG BINARIES_IMAGE=binaries

FROM ${RUST_IMAGE} AS build
ARG PROFILE=release
WORKDIR /src
COPY . .
RUN built="$(scripts/static "$PROFILE")" \
    && install -D -t /out "$built/agentd" "$built/sandbox-exec" \
    && rm -rf target

FROM scratch AS binaries
COPY --from=build /out/ /

FROM ${BINARIES_IMAGE} AS chosen

FROM ${NODE_IMAGE}
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates git \
    && rm -rf /var/lib/apt/lists/*
# Any of claude, codex, gemini, opencode and pi, each with @VERSION if it is not to be the tested one.
ARG AGENTS=pi
ARG PI_VERSION=
COPY scripts/install-agent /usr/local/sbin/
RUN set -e; for agent in ${AGENTS}; do \
        if [ "$agent" = pi ]; then agent="pi@${PI_VERSION}"; fi; \
        install-agent /usr/local "$agent"; \
    done; \
    npm cache clean --force
# These are open to all, like /tmp, and empty, so that any --user can make its own directories there.
RUN useradd --no-log-init --home-dir /var/lib/agentd --user-group --uid 10001 agentd \
    && install -d -m 1777 /var/lib/agentd /workspace
COPY --from=chosen /agentd /sandbox-exec /usr/local/bin/

# A number, so that Kubernetes can check runAsNonRoot.
USER 10001:10001
# Sessions outlive the container only if the store does: mount a volume, or name an S3 bucket.
ENV AGENTD_STATE_DIR=/var/lib/agentd/state \
    AGENTD_STORE=/var/lib/agentd/store \
    HOME=/var/lib/agentd
WORKDIR /workspace
HEALTHCHECK --interval=10s --timeout=5s CMD ["agentd", "health"]
ENTRYPOINT ["agentd"]
CMD ["serve"]
