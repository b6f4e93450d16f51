# Trains on two containers, by default on the synthetic sample. In this folder:
#
#   docker compose up --build
#   docker compose cp worker0:/work/out .
#
# DATA names another folder with config.cfg, train.spacy and dev.spacy, which all users can read.

name: peertrain

x-environment: &environment
  # Rank 0 runs the coordinator.
  PEERTRAIN_SERVE: "1"
  PEERTRAIN_COORDINATOR: worker0:7070
  PEERTRAIN_WORKERS: "2"
  # Rank 0 makes this file if it is missing, and the others wait for it.
  PEERTRAIN_CREDENTIALS: /work/job.credentials
  PEERTRAIN_THREADS: "1"

x-worker: &worker
  image: peertrain:cpu
  pull_policy: never
  command: >-
    peertrain train /data/config.cfg --paths.train /data/train.spacy --paths.dev /data/dev.spacy
    --output /work/out --batches-per-update 4 --resume
  volumes:
    - ${DATA:-../examples/sample}:/data:ro
    - work:/work
  restart: on-failure:3
  # The job saves before it stops.
  stop_grace_period: 2m
  cap_drop: [ALL]

services:
  worker0:
    <<: *worker
    build:
      context: ..
      dockerfile: docker/Dockerfile
    hostname: worker0
    environment:
      <<: *environment
      PEERTRAIN_RANK: "0"
  worker1:
    <<: *worker
    hostname: worker1
    depends_on: [worker0]
    environment:
      <<: *environment
      PEERTRAIN_RANK: "1"

volumes:
  work:
