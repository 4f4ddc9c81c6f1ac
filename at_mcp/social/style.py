"""How one call's result is to be given."""

from attrs import frozen


@frozen(kw_only=True)
class Style:
    """
    What a call's format and its bound on bytes ask of those who fit and render its result.

    `structured`: a read's fields are sent beside its text, and so take room too.
    """

    compact: bool = False
    structured: bool = False
    result_bytes: int | None = None


PLAIN = Style()
