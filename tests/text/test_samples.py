import pytest

from spotmark import SpotmarkWarning
from spotmark.text.samples import read_samples


@pytest.mark.parametrize("content", ["a\nb\nc", "\na\r\n\r\nb\r\n\r\n\r\nc\r\n\r\n"])
def test_prompts_may_have_blank_lines_between_them(tmp_path, content):
    (path := tmp_path / "prompts.txt").write_bytes(content.encode())
    assert read_samples(path, of_prompts=True) == ["a", "b", "c"]


@pytest.mark.parametrize(("content", "of_prompts"), [("a\nb\n\nc", True), ("a\n\nb\n\nc", False)])
def test_lines_that_may_belong_together_draw_a_warning(tmp_path, content, of_prompts):
    (path := tmp_path / "samples.txt").write_text(content)
    with pytest.warns(SpotmarkWarning, match="use JSON Lines"):
        assert read_samples(path, of_prompts=of_prompts) == ["a", "b", "c"]
