"""A compiled model over HTTP, for many clients. docs/encryption.md has the protocol."""
