# From the repository root: docker build -f examples/docker/Dockerfile -t robotgate .

FROM rust:1-bookworm AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    cargo install --locked --path . --root /built

FROM debian:bookworm-slim
# CA certificates are required for HTTPS upstreams, event collectors and crawler IP lists.
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates \
    && rm -r /var/lib/apt/lists/* \
    && install -d -o 65532 -g 65532 -m 700 /var/lib/robotgate
COPY --from=build /built/bin/robotgate /usr/local/bin/robotgate

# Numeric, because Kubernetes cannot verify `runAsNonRoot` for a user name.
USER 65532:65532
ENV STATE_DIRECTORY=/var/lib/robotgate
EXPOSE 8080
ENTRYPOINT ["robotgate"]
CMD ["serve", "--config", "/etc/robotgate/robotgate.yaml"]
