"""No output makes a parser crash: it gives a value, or raises ValueError where it says that it may."""

import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.sources.parsers import MAY_REFUSE, NEVER_REFUSE

ODD = st.sampled_from(
    ["", "\n", "0", "-1", "9" * 5000, "²", "nan", "null", "[]", "{}", '"', ", ", ":", "\0", "[" * 5000]
)


@st.composite
def damaged(draw, text):
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(text)))
        text = (
            text[:start]
            + draw(ODD | st.text(max_size=5))
            + text[start + draw(st.sampled_from([0, 1, 4, 10**6])) :]
        )
    return text


@pytest.mark.parametrize("name", MAY_REFUSE | NEVER_REFUSE)
@settings(max_examples=60)
@given(data=st.data())
def test_damaged_text_never_crashes_a_parser(name, data):
    parse, sample = (MAY_REFUSE | NEVER_REFUSE)[name]
    text = data.draw(damaged(sample))
    with suppress(*[ValueError] * (name in MAY_REFUSE)):
        parse(text)


KEYS = st.sampled_from(
    [
        "gpu",
        "gpu_data",
        "usage",
        "gfx_activity",
        "value",
        "card0",
        "GPU use (%)",
        "device_list",
        "device_id",
        "period",
        "duration",
        "engines",
        "busy",
    ]
)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.just("N/A"),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=8,
)


@given(value=JSON)
def test_json_of_any_shape_never_crashes_a_parser(value):
    for name in ("amd-smi", "rocm-smi", "xpu discovery", "intel_gpu_top"):
        with suppress(ValueError):
            MAY_REFUSE[name][0](json.dumps(value))
