"""Steps that the tools of several families take."""
