from hypothesis import given
from hypothesis import strategies as st

from prmonitor._decode.decoder import Decoder
from prmonitor._decode.messages import Lines, Messages
from tests.support.core import NOW, make_config

HIT = b'{"label": "a", "prediction": "b"}'
ODD = [
    HIT * 2,
    b'{"label": {}',
    b"{}}",
    b"{}",
    b'{"label": NaN}',
    b'{"x": %b}' % (b"[" * 150 + b"]" * 150),
]


@given(st.lists(st.sampled_from([HIT] * 6 + ODD), min_size=1), st.sampled_from([b"", b"\n"]))
def test_lines_decoded_in_one_call_give_what_each_gives_alone(bodies, end):
    config, lines = make_config(), Lines.of(b"\n".join(bodies) + end)
    assert (list(lines), list(lines[1:]), lines[0]) == (bodies, bodies[1:], bodies[0])
    whole, each = (Decoder(config, config.events).decode(Messages(m), NOW) for m in (lines, bodies))
    assert (whole.batch.origin.tolist(), whole.rejects) == (
        each.batch.origin.tolist(),
        each.rejects,
    )


def test_any_other_line_leaves_them_to_be_split():
    texts = b"{}\n\n{}", b"{}\r\n{}", b'{"a":\n{}}', b"{}\n[]", b"\n", b""
    assert [Lines.of(text) for text in texts] == [None] * len(texts)
