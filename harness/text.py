"""A user's text, made safe to show."""


def printable(text: str) -> str:
    """Line breaks and terminal escapes in a name, spelt out."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)
