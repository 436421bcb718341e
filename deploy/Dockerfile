# From the repository's root: docker build -f deploy/Dockerfile -t caesar .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --profile dist --locked

FROM debian:bookworm-slim
# Python is for plugins, and for the health check.
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates python3 tzdata \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home --home-dir /data caesar
COPY --from=build /source/target/dist/caesar /usr/local/bin/caesar
USER caesar
WORKDIR /data
VOLUME /data
# CAESAR will not start on this address until CAESAR_SERVER__TOKEN is set.
ENV CAESAR_SERVER__HOST=0.0.0.0
EXPOSE 8000
HEALTHCHECK CMD ["python3", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz', timeout=5)"]
ENTRYPOINT ["caesar"]
CMD ["up"]
