# peertrain for CPUs. In the repository's root:
#
#   docker build -f docker/Dockerfile -t peertrain:cpu .

ARG BASE=debian:bookworm-slim

FROM $BASE AS build
WORKDIR /src
COPY docker/build.sh docker/
COPY scripts/toolchain.sh scripts/
RUN docker/build.sh tools
COPY . .
ARG CMAKE_OPTIONS
ARG CMAKE_BUILD_PARALLEL_LEVEL
ARG CCACHE_DIR=/var/cache/ccache
RUN --mount=type=cache,target=/var/cache/ccache \
    docker/build.sh deb -DPEERTRAIN_CUDA=OFF $CMAKE_OPTIONS

FROM $BASE
COPY --from=build /peertrain.deb /tmp/
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends tini /tmp/peertrain.deb \
 && rm -rf /tmp/peertrain.deb /var/lib/apt/lists/* \
 && groupadd --gid 10001 peertrain \
 && useradd --uid 10001 --gid 10001 --home-dir /work --no-create-home peertrain \
 && install -d -o 10001 -g 10001 /work
# By number, so that Kubernetes can tell that it is not root.
USER 10001:10001
WORKDIR /work
# Process 1 would ignore SIGTERM until it has joined its job.
ENTRYPOINT ["tini", "--"]
CMD ["peertrain", "--help"]
