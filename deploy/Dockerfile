# From the repository's root, or a folder that `gputally bundle` wrote:
#   docker build -f deploy/Dockerfile -t gputally:0.1.0 .

FROM python:3.12.11-slim-bookworm AS build
COPY . /source
# A bundle holds a wheel, and a checkout the source.
RUN python -m venv /opt/gputally \
    && /opt/gputally/bin/pip install --no-cache-dir \
       "$(ls /source/gputally-*.whl 2>/dev/null || echo /source)[kubernetes,redis]"

FROM python:3.12.11-slim-bookworm AS base
COPY --from=build /opt/gputally /opt/gputally
RUN groupadd --gid 65532 gputally \
    && useradd --uid 65532 --gid 65532 --home-dir /var/lib/gputally gputally \
    && install -d -o 65532 -g 65532 -m 0770 /var/lib/gputally
# The last two make NVIDIA's runtime mount NVML. Watching a GPU reserves nothing.
ENV PATH=/opt/gputally/bin:$PATH \
    HOME=/var/lib/gputally \
    GPUTALLY_STATE_DIR=/var/lib/gputally \
    GPUTALLY_ARCHIVE_DIRECTORY=/var/lib/gputally/archive \
    NVIDIA_VISIBLE_DEVICES=all \
    NVIDIA_DRIVER_CAPABILITIES=utility
USER 65532:65532
WORKDIR /var/lib/gputally
EXPOSE 10476
ENTRYPOINT ["gputally"]

# For `up` and `demo`, which run a Prometheus of their own.
FROM base AS stack
COPY --from=prom/prometheus:v3.13.4 /bin/prometheus /bin/promtool /usr/local/bin/
CMD ["up", "--web.listen-address", ":10476"]

FROM base AS exporter
CMD ["serve", "--web.listen-address", ":10476"]
