"""The AT Protocol's own things: the network, methods, identifiers, web links and records."""
