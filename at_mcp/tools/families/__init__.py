"""The tools. Each module or package here is a family, which a grant can ask for by its name."""
