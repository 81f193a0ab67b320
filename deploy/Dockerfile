# From the repository's root:
#   docker build -f deploy/Dockerfile -t chemscribe:0.1.0 .
#   docker build -f deploy/Dockerfile --target gpu -t chemscribe:0.1.0-gpu .
# The model and Triton are put in the image, so a container needs no network to start.

# NVIDIA's image brings Triton, CUDA 13, cuDNN and TensorRT.
FROM nvcr.io/nvidia/tritonserver:25.10-py3 AS gpu
ENV UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1 UV_PROJECT_ENVIRONMENT=/opt/chemscribe
COPY . /source
WORKDIR /source
RUN pip install --no-cache-dir uv==0.14.0 \
    && uv sync --locked --no-dev --no-editable --extra triton --extra gpu --no-install-package onnxruntime \
    && uv pip install --python /opt/chemscribe onnxruntime-gpu==1.32.0 \
    && HF_HOME=/tmp/hub /opt/chemscribe/bin/chemscribe export /opt/model \
    && rm -r /tmp/hub /opt/model/huggingface \
    && useradd --uid 10001 --create-home chemscribe
ENV PATH=/opt/chemscribe/bin:$PATH CHEMSCRIBE_MODEL=/opt/model CHEMSCRIBE_DEVICE=cuda \
    NUMBA_CACHE_DIR=/tmp/numba
USER 10001
WORKDIR /home/chemscribe
ENTRYPOINT ["chemscribe"]
CMD ["serve", "--host", "0.0.0.0", "--triton", "local"]

FROM python:3.11-slim-bookworm AS cpu
ENV UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1 UV_PROJECT_ENVIRONMENT=/opt/chemscribe \
    CHEMSCRIBE_CACHE=/opt/cache
COPY . /source
WORKDIR /source
RUN pip install --no-cache-dir uv==0.14.0 \
    && uv sync --locked --no-dev --no-editable --extra triton \
    && HF_HOME=/tmp/hub /opt/chemscribe/bin/chemscribe export /opt/model \
    && rm -r /tmp/hub /opt/model/huggingface /opt/model/bf16 \
    && /opt/chemscribe/bin/python -c "from chemscribe.triton.binaries import server_command; server_command()" \
    && useradd --uid 10001 --create-home chemscribe
# Kernels are compiled for the processor that the container lands on.
ENV PATH=/opt/chemscribe/bin:$PATH CHEMSCRIBE_MODEL=/opt/model NUMBA_CACHE_DIR=/tmp/numba
USER 10001
WORKDIR /home/chemscribe
ENTRYPOINT ["chemscribe"]
# Beyond loopback the gateway refuses to start until it is given TLS and a way to authenticate.
CMD ["serve", "--host", "0.0.0.0"]
