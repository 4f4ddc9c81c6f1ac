"""Lists and starter packs."""
