"""How one call's result is to be given."""

from collections.abc import Mapping

from attrs import field, frozen

# Of a bound on bytes, this is kept for the JSON-RPC message around the result.
ENVELOPE_BYTES = 300


@frozen(kw_only=True)
class Style:
    """
    What a call's format and its bound on bytes ask of those who fit and render its result.

    `structured`: a read's fields are sent beside its text, and so take room too.
    `handles` are by DID, for naming posts whose author a view does not name: the reader's own.
    """

    compact: bool = False
    brief: bool = False
    structured: bool = False
    result_bytes: int | None = None
    handles: Mapping[str, str] = field(factory=dict, hash=False)


PLAIN = Style()
COMPACT = Style(compact=True)
