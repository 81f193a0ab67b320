"""The engine as a Triton model, its client, and a supervised local server."""
