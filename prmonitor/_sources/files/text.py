"""A text file as blocks of whole lines, so that memory does not grow with the file."""

import re
from typing import TextIO

_BLOCK = 2**18  # characters
_FIRST_BLOCK = 2**20  # keys and the spelling of times are learned from it
UNDECODED = "is not valid text; give the file's encoding, as in --encoding cp1252 or cp932"


class Text:
    def __init__(self, stream: TextIO, longest: int) -> None:
        self.longest = longest
        self._stream = stream
        self._ahead = ""
        self.head = self._ahead = self.block(_FIRST_BLOCK).removeprefix("\ufeff")
        if self.head.isspace() and len(self.head) < _FIRST_BLOCK:
            self.head = ""

    def block(self, size: int = _BLOCK) -> str:
        """Ends with a line, unless that is longer than any message may be. Empty at the end."""
        block, self._ahead = self._ahead, ""
        return block or self._stream.read(size) + self._stream.readline(self.longest + 1)

    def lines(self) -> str:
        """A block in which every line has its end. Of an overlong line, the rest is dropped."""
        rest = block = self.block()
        while rest and not rest.endswith("\n"):
            rest = self._stream.readline(_BLOCK)
        return block if block.endswith("\n") or not block else block + "\n"

    def line(self) -> str:
        return self._stream.readline(self.longest + 1)


def is_undecoded(text: str) -> bool:
    """Whether it holds bytes that its encoding has no character for."""
    return not text.isascii() and bool(re.search("[\udc80-\udcff]", text))
