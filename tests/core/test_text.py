from hypothesis import given
from hypothesis import strategies as st

from braidwork.core.text import clip, count_tokens, one_line


@given(st.text() | st.text("abc Z\n"), st.integers(0, 40))
def test_clipped_text_fits_and_is_whole_if_it_can_be(text, tokens):
    clipped = clip(text, tokens)
    assert count_tokens(clipped) <= tokens
    assert clipped == text or count_tokens(text) > tokens


def test_a_cut_is_marked():
    assert clip("one two six ten " * 9, 8) == "one two six ten [cut]"


def test_other_scripts_count_by_the_byte():
    assert count_tokens("漢字") == 6


def test_one_line_drops_control_characters_and_later_lines():
    assert one_line("\n a\x1b[2J\tb\nc", 20) == "a [2J b"
    assert one_line("x" * 30, 10) == "xxxxxxx..."
