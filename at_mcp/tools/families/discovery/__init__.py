"""Finding feeds, accounts and trends."""
