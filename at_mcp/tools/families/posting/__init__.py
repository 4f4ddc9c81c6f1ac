"""Posts, and who may answer them."""
