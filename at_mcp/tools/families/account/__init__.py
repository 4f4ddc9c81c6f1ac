"""The account's own standing."""
