#!/usr/bin/env bash
# Write the Python messages and stubs under the given folder (default: serving).
set -euo pipefail
cd "$(dirname "$0")/.."
out=${1:-serving}
python -m grpc_tools.protoc -I proto --python_out="$out" --mypy_out=quiet:"$out" proto/chemscribe/v1/*.proto
python -m grpc_tools.protoc -I proto --grpc_python_out="$out" --mypy_grpc_out=quiet:"$out" proto/chemscribe/v1/service.proto
