# The image for a cluster's nodes. From the repository's root:
#
#   docker build -f cluster/templates/Dockerfile -t insulab .
#
# PyTorch's wheels bring their own CUDA libraries, so a host needs only the NVIDIA driver.
FROM python:3.11-slim

# Ray's launcher copies files with rsync and ssh; KubeRay probes with wget.
RUN apt-get update \
    && apt-get install -y --no-install-recommends openssh-client procps rsync wget \
    && rm -rf /var/lib/apt/lists/*

# Dockerfile.dockerignore admits only code: no data, run or credential reaches the image.
WORKDIR /source
COPY pyproject.toml README.md ./
COPY insulab insulab
COPY cluster cluster
COPY datasets datasets
COPY models models
COPY search search

# `insulab submit` wants the same Ray release on both sides.
ARG RAY_VERSION=2.61.0
RUN pip install --no-cache-dir . "ray==${RAY_VERSION}"

RUN useradd --create-home --uid 1000 ray
USER ray
WORKDIR /home/ray
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility RAY_USAGE_STATS_ENABLED=0
