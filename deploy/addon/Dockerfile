# deploy/package puts the binary beside this file.
FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates python3 tzdata \
    && rm -rf /var/lib/apt/lists/*
COPY caesar start.py /usr/local/bin/
WORKDIR /config
CMD ["python3", "/usr/local/bin/start.py", "/data/options.json"]
