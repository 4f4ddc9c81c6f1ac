"""Moving an installation: one archive of its accounts, grants and state."""
