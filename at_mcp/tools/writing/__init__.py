"""Steps that the tools which write have in common."""
