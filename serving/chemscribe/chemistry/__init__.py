"""Chemistry as pure functions: no model, no tokens."""
