"""The console: the operator's pages, drawn on the server, on a listener of their own."""
