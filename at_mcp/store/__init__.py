"""All SQL, and the locks on a state directory."""
