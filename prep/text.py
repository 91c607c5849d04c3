"""File names, labels and captions are other people's text, and must stay text wherever they are shown."""

import re

# Control characters drive a terminal or forge a line, and the directional ones reorder what follows them.
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")

# A spreadsheet set to another locale also begins a cell after a semicolon or a line end, quoted or not.
# Python and Arrow read these patterns alike.
FORMULA = "(^|[;\t\r\n])( *[-=+@\uff0d\uff1d\uff0b\uff20])"
NUMBER = r"^ *-([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)? *$"

# A URL carries its secrets before the host, or in its query. Punctuation after it is the sentence's.
# People leave spaces, quotes and slashes in them unescaped, and `pathlib` makes one slash of the first two.
_LOGIN = re.compile(r"(?<=\w\w:/)(/?)(?:[^/\s]*@|[^/\s:@\[]*:(?!\d+\b|\s)[^@\n]*@)")
_QUERY = re.compile(r"""(\w\w:/(?:[^\s?]*+|[^\n?]*+(?=\?\S*=)))\?\S*[^\s'"`.,;:)]""")

_FORMULA, _NUMBER = re.compile(FORMULA), re.compile(NUMBER)


def harmless(text: str) -> str:
    """Text as one line, with its control characters spelled out."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def without_formulas(cell: str) -> str:
    """A CSV cell with an apostrophe before whatever a spreadsheet would compute."""
    return cell if _NUMBER.fullmatch(cell) else _FORMULA.sub(r"\1'\2", cell)


def without_secrets(text: str) -> str:
    """A URL, or a text that holds some, without their logins and queries: the form to print and to store."""
    return _QUERY.sub(r"\1", _LOGIN.sub(r"\1", text))
