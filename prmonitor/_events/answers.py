"""Answers in free text: the class that one names, and a tally of those that name none."""

import html
import json
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache

ANSWERS, UNMATCHED = "answers", "answers unmatched"  # keys of `Decoder.seen`
_TEXT = "answer: "  # and there, before each unmatched answer
_MOST_KEPT, _LONGEST_KEPT = 200, 80

# Thai, Lao, Myanmar, Khmer, hiragana, Han and Hangul, in which no space marks the end of a word.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u3096\u3400-\u9fff\uac00-\ud7a3"
_KATAKANA = "\u30a1-\u30fa\u30fc"
# Invisible characters, the dot that folding leaves of İ, and the apostrophe of "don't" or "I'd".
_SILENT = re.compile(r"[\xad\u200c\u200d\ufe0f]|(?<=i)\u0307|(?<=\w)['’](?=[dmt]\b)")
_TAG = re.compile(r"</?[a-zA-Z][^<>]*>")
_HUMP = re.compile("(?<=[a-z])(?=[A-Z])")


class Matcher:
    """Finds the one class that a text names, by comparing whole words."""

    def __init__(self, classes: Iterable[str], aliases: Mapping[str, str | None]) -> None:
        own = {name: name for name in classes}
        renamed = {old: new for old, new in aliases.items() if new and new in own}
        self._exact, names = renamed | own, own | renamed  # a whole answer comes already renamed
        plain = defaultdict(set)
        for name, target in names.items():
            plain[_words(name, "")].add(target)
        # Signs count only where words cannot tell classes apart, as with C and C++, or -1 and 1.
        alike = (n for n in names if not (w := _words(n, "")) or len(plain[w]) > 1)
        self._signs = "".join(sorted(set(re.findall(r"[^\w\s]", _folded("".join(alike))))))
        spelled, respelled = defaultdict(set), defaultdict(set)
        for name, target in names.items():
            spelled[words := _words(name, self._signs)].add(target)
            respelled[_words(_HUMP.sub(" ", name), self._signs)].add(target)
            if not any(map(str.isdecimal, words)):
                respelled["".join(words),].add(target)
        self._names = dict(respelled | spelled)
        self._lengths: dict[str, set[int]] = defaultdict(set)  # of the names, by first word
        for words in filter(None, self._names):
            self._lengths[words[0]].add(len(words))

    def match(self, text: str) -> str | None:
        """Returns None if it names no class, or several. A name within a longer one is left out."""
        if text in self._exact:
            return self._exact[text]
        words, found, reached = _words(_without_markup(text), self._signs), set(), 0
        for start, word in enumerate(words):
            for length in sorted(self._lengths.get(word, ()), reverse=True):
                name = words[start : start + length]
                if start + len(name) > reached and name in self._names:
                    found |= self._names[name]
                    reached = start + len(name)
        return found.pop() if len(found) == 1 else None


def _without_markup(text: str) -> str:
    """Leaves out tags and the keys of a JSON object, since `{"spam": false}` does not say spam."""
    start, stop = text.find("{"), text.rfind("}") + 1
    if 0 <= start < stop:
        with suppress(ValueError, RecursionError):
            text = f"{text[:start]} {_values(json.loads(text[start:stop]))} {text[stop:]}"
    return html.unescape(_TAG.sub(" ", text) if "</" in text else text)


def _values(value: object) -> str:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return " ".join(map(_values, value))
    return "" if value is None else str(value)


def _folded(text: str) -> str:
    return _SILENT.sub("", unicodedata.normalize("NFKC", text).casefold().replace("ı", "i"))


def _words(text: str, signs: str) -> tuple[str, ...]:
    return tuple(_word_pattern(signs).findall(_folded(text)))


@cache
def _word_pattern(signs: str) -> re.Pattern[str]:
    """`\\w` lacks the marks, such as Hindi's vowels. A number such as 0.93 is one word."""
    marks = "".join(c for c in map(chr, range(0x300, 0x1E00)) if unicodedata.category(c)[0] == "M")
    letter = rf"[^\W_{_UNSPACED}{_KATAKANA}]|[{marks}]|(?<=\d)\.(?=\d)"
    return re.compile(rf"[{_UNSPACED}{re.escape(signs)}]|[{_KATAKANA}]+|(?:{letter})+")


def tally_unmatched(seen: Counter[str], text: str, events: int) -> None:
    seen.update({UNMATCHED: events, _TEXT + text[:_LONGEST_KEPT]: events})


def unmatched(seen: Counter[str]) -> Counter[str]:
    return Counter({key.removeprefix(_TEXT): seen[key] for key in seen if key.startswith(_TEXT)})


def trim_unmatched(seen: Counter[str]) -> None:
    """Bounds the tally, as Misra and Gries do: a common answer stays, with a count that is low."""
    if len(seen) > _MOST_KEPT and len(answers := unmatched(seen)) > _MOST_KEPT:
        least = answers.most_common()[_MOST_KEPT // 2][1]
        for text, events in answers.items():
            seen[_TEXT + text] = events - least
            if events <= least:
                del seen[_TEXT + text]
