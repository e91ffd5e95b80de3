"""Compiled expressions give what the library's interpreter gives."""

import json
from itertools import accumulate

import jmespath
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from prmonitor._config.expressions import parse_expression
from prmonitor._decode.expressions import AllFunctions, MessageContext, compile_expression
from prmonitor._decode.messages import Refused
from prmonitor._errors import InputError

SCALARS = [None, True, False, 0, 1, 1.0, -2.5, "", "a", "[1]"]
ROW = [*SCALARS, [], {}, [0, [1]], {"a": 0, "b": "a"}, {"a": [{"a": 1}, {"b": 2}], "b": False}]
DOCUMENTS = [*ROW, ROW, *({"a": a, "b": b} for a in [*ROW, ROW] for b in ROW[::2])]
LEAVES = ["a", "b", "@", "a.b", "[0]", "a[-1]", "a[1]", "a[1:]", "a[]", "*", "message()"]
LEAVES += [f"`{json.dumps(value)}`" for value in SCALARS]
FORMS = [f"{{}} {sign} {{}}" for sign in ("||", "&&", "|", "==", "!=", "<", "<=", ">", ">=")]
FORMS += ["!({})", "({}).a", "({})[*].a", "({})[*].[{}]", "({})[?{}]", "({})[?{}].b", "[{}, {}]"]
FORMS += ["{{a: {}, b: {}}}", "not_null({}, {})", "length({})", "contains({}, {})", "({}).*.a"]
FORMS += ["map(&({1}), {0})", "from_json({})", "tensor({}, {})", "({})[].from_json(@)"]
EXPRESSIONS = st.recursive(
    st.sampled_from(LEAVES),
    lambda inner: st.builds(str.format, st.sampled_from(FORMS), inner, inner),
    max_leaves=8,
)


def outcome(evaluate, *arguments):
    try:
        return repr(evaluate(*arguments))  # as text, where True is not 1
    except (ValueError, TypeError, Refused) as error:
        return type(error)


def compare(text):
    compiled, library = compile_expression(parse_expression(text)), jmespath.compile(text)
    for document in DOCUMENTS:
        record = MessageContext(document)
        options = jmespath.Options(custom_functions=AllFunctions(record))
        expected = outcome(library.search, document, options)
        assert outcome(compiled, document, record) == expected, (text, document)


def test_each_form_agrees_with_the_library():
    for text in LEAVES + [form.format("a", "b") for form in FORMS]:
        compare(text)


@settings(max_examples=max(150, settings().max_examples))
@given(EXPRESSIONS)
def test_any_expression_agrees_with_the_library(text):
    compare(text)


@pytest.mark.filterwarnings("ignore:deprecated string literal syntax")
@given(st.text("ab.[]{}()|&'\"`=<>!*?,:@-0 \\é", min_size=1, max_size=12))
def test_any_text_compiles_or_is_refused_by_name(text):
    try:
        assert callable(compile_expression(parse_expression(text)))
    except InputError as error:
        assert repr(text) in str(error) or "function" in str(error)


@pytest.mark.parametrize("form", ["a || {}", "a.{{b: {}}}", "!{}", "[{}]", "not_null(@, {})"])
def test_the_deepest_expression_that_is_allowed_compiles(form):
    texts = accumulate(range(100), lambda text, _: form.format(f"({text})"), initial="a")
    with pytest.raises(InputError, match="nested too deeply"):
        for text in texts:
            compile_expression(parse_expression(text))({"a": 0}, MessageContext(None))


def test_keys_and_literals_that_look_like_python_stay_text():
    compare('{"\'), 1 / 0, (\'": \'{value}\\n\', b: "\\"]) or 1 / 0 #"}')
