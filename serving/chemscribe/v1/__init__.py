"""Messages and stubs, written by proto/generate.sh."""
