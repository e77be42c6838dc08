from contextlib import nullcontext
from types import SimpleNamespace

from pytest_armeval.agents.agent import Agent
from pytest_armeval.agents.command import custom_harness
from pytest_armeval.agents.harness import Briefing, Harness
from pytest_armeval.config.settings import Cell, CustomHarness, Settings
from pytest_armeval.records import Action, Details, File, Usage


def opens_skills(briefing):
    return lambda prompt: briefing.actions.append(Action("skill", prompt)) or "Done."


OPENER = Harness(name="opener", start=opens_skills, records_actions=lambda _: True)


def agent(harness=OPENER, *, model=None, guidance=(), stored=None):
    line = SimpleNamespace(passages=lambda _: "", end_turn=Usage)
    briefing = Briefing(
        cell=Cell("cell", model),
        settings=Settings(),
        seed=None,
        system="",
        skills=(),
        tools=(),
        guidance=guidance,
        workspace=None,
        line=line,
        transcript=[],
    )
    return Agent(harness, briefing, (), stored, nullcontext)


def test_a_replayed_turn_brings_back_its_own_actions_and_no_later_ones():
    first = agent()
    first.run("a"), first.run("b")
    again = agent(stored=Details(turns=tuple(first.turns), actions=first.actions))

    assert again.run("a").actions == (Action("skill", "a"),)
    assert again.run("c").actions == (Action("skill", "a"), Action("skill", "c"))


def test_a_skill_that_was_opened_by_its_folder_goes_by_its_name():
    skill = File(".claude/skills/v2/SKILL.md", b"---\nname: deploy\ndescription: d\n---\nGo.")
    assert agent(guidance=(skill,)).run("v2").actions == (Action("skill", "deploy"),)


def test_a_custom_command_has_a_record_only_with_a_model():
    harness = custom_harness("mine", CustomHarness(("cat",)))
    assert agent(harness).actions is None
    assert agent(harness, model="openai/m").actions == ()
