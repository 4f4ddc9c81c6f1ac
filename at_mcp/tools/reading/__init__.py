"""Steps that the tools which read have in common."""
