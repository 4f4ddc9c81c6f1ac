"""Labels, reports, and muting more than one account."""
