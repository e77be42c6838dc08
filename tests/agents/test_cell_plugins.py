import pytest

from pytest_armeval.agents.plugins import PLUGINS
from pytest_armeval.errors import UsageError

MAKE = {plugin.name: plugin.make for plugin in PLUGINS}


def test_caveman_has_three_prompts_and_leaves_the_answer_alone():
    lite, full, ultra, default = map(MAKE["caveman"], ("lite", "full", "ultra", ""))
    assert len({"", lite.system, full.system, ultra.system}) == 4
    assert default == full
    assert full.answer("As it is.") == "As it is."


def test_truncate_cuts_the_answer_and_adds_no_prompt():
    assert MAKE["truncate"]("").answer("é" * 900) == "é" * 800
    effect = MAKE["truncate"]("3")
    assert (effect.system, effect.answer("abcd"), effect.answer("ab")) == ("", "abc", "ab")


@pytest.mark.parametrize("plugin", ["caveman:max", "truncate:0", "truncate:-5", "truncate:²"])
def test_a_bad_option_is_refused(plugin):
    name, option = plugin.split(":")
    with pytest.raises(UsageError, match=f"^plugin {plugin}: "):
        MAKE[name](option)
