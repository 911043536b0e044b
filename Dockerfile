# docker build -t agentd .                          the daemon, with git, Node and pi
# docker build --target binaries --output dist .    only the two static binaries
#
# Both base images must be Debian or derived from it. The second must have Node 22.19 or later.
ARG RUST_IMAGE=rust:1.95-bookworm
ARG NODE_IMAGE=node:22-bookworm-slim

FROM ${RUST_IMAGE} AS build
WORKDIR /src
COPY . .
# With an explicit target the flag stays off procedural macros, which cannot be linked statically.
RUN target="$(rustc --print host-tuple)" \
    && RUSTFLAGS="-C target-feature=+crt-static" \
       cargo build --release --locked --target "$target" --bin agentd --bin sandbox-exec \
    && install -D -t /out "target/$target/release/agentd" "target/$target/release/sandbox-exec"

FROM scratch AS binaries
COPY --from=build /out/ /

FROM ${NODE_IMAGE}
# Keep in step with scripts/setup.
ARG PI_VERSION=1.10.0
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates git \
    && rm -rf /var/lib/apt/lists/*
RUN npm install --global --ignore-scripts --no-audit --no-fund \
        "@earendil-works/pi-coding-agent@${PI_VERSION}" \
    && npm cache clean --force
RUN useradd --create-home --user-group --uid 10001 agentd \
    && install -d -o agentd -g agentd -m 0700 /var/lib/agentd /var/lib/agentd/store \
    && install -d -o agentd -g agentd /workspace /workspace/repo
COPY --from=binaries / /usr/local/bin/

# A number, so that Kubernetes can check runAsNonRoot.
USER 10001:10001
# Sessions outlive the container only if the store does: mount a volume there.
ENV AGENTD_STATE_DIR=/var/lib/agentd/state \
    AGENTD_STORE=/var/lib/agentd/store
WORKDIR /workspace/repo
ENTRYPOINT ["agentd"]
CMD ["serve"]
