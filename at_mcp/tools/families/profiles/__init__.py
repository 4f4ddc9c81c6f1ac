"""Anyone's profile, and the account's own."""
