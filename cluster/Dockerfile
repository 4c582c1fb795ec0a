# polynas for cluster/rayjob.yaml. This image has never been built. From the root of the checkout, or
# from a folder that `polynas init` has filled and that holds polynas's wheel:
#
#   docker build --file cluster/Dockerfile --tag REGISTRY/polynas . && docker push REGISTRY/polynas
#
# torch's wheels bring CUDA's libraries, and the node brings the driver.
FROM python:3.11-slim-bookworm

# Triton and the CPU's kernels need a compiler, and KubeRay's health checks need wget.
RUN apt-get update && apt-get install -y --no-install-recommends g++ wget \
    && rm -rf /var/lib/apt/lists/*

RUN --mount=target=/source source=$(ls /source/polynas-*.whl 2>/dev/null || echo /source) \
    && pip install --no-cache-dir --constraint /source/constraints.txt "$source[cluster]"

RUN useradd --create-home --uid 1000 polynas
USER 1000
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=
# For your own spaces, blocks and builders.
COPY spaces /spaces
WORKDIR /home/polynas
