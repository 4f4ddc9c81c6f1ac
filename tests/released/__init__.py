"""
What has been released, and the tests that it still holds.

All here meets the product as its users do: through its programs, ports, files and
`at_mcp.embedding`. So it runs against any version, and needs only pytest beside the product.
"""
