"""What several families share, a module for each thing: how it is read, shown and built. No I/O."""
