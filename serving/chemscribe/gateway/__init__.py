"""The gRPC gateway: a thin adapter round the tasks."""
