from pytest_armeval.agents.skills import Shelf, skills_in
from pytest_armeval.records import File, Skill


def skill(name, *files, loaded=False):
    return Skill(name, f"About\n{name}.", f"Do {name}.", (File("SKILL.md", b"---"), *files), loaded)


def test_no_skills_add_nothing_and_a_lone_loaded_skill_needs_no_tool():
    assert (Shelf([]).system, Shelf([]).tools) == ("", ())
    shelf = Shelf([skill("a"), skill("a", loaded=True)])
    assert (shelf.system, shelf.tools) == ("# Skill: a\n\nDo a.", ())


def test_a_catalogue_keeps_the_instructions_until_they_are_opened():
    shelf = Shelf([skill("ship"), skill("test")])
    assert shelf.system.splitlines()[1:] == ["- ship: About ship.", "- test: About test."]
    assert [tool.name for tool in shelf.tools] == ["open_skill"]
    wrong = shelf.call("open_skill", {"name": "shipp"})
    assert (wrong, shelf.opened) == ("Error: there is no skill 'shipp'; did you mean 'ship'?", [])
    assert shelf.call("open_skill", {"name": "test"}) == "# Skill: test\n\nDo test."
    assert shelf.opened == ["test"]


def test_a_skills_other_files_can_be_read():
    shelf = Shelf(
        [skill("a", File("r/x.md", b"x" * 50_000 + b"end"), File("b", b"\0"), loaded=True)]
    )
    assert shelf.system == "# Skill: a\n\nDo a.\n\nFiles for read_skill_file: r/x.md, b"
    assert [tool.name for tool in shelf.tools] == ["read_skill_file"]

    def read(path, **more):
        return shelf.call("read_skill_file", {"name": "a", "path": path, **more})

    assert read("./r/x.md") == "x" * 50_000 + "\n[cut: read on from offset 50000]"
    assert read("r/x.md", offset=50_000) == "end"
    assert read("b") == "Error: b is not text."
    assert read("../c") == "Error: there is no file '../c'. Files for read_skill_file: r/x.md, b"


def test_the_skills_among_guidance_files_are_a_catalogue_less_the_broken_ones():
    text = b"---\nname: ship\ndescription: Ship it.\n---\nGo.\n"
    files = [
        File("AGENTS.md", b"Hello"),
        File(".agents/skills/ship/SKILL.md", text),
        File(".agents/skills/ship/notes.md", b"n"),
        File(".claude/skills/ship/SKILL.md", text),
        File(".claude/skills/broken/SKILL.md", b"\xff"),
    ]
    own = (File("SKILL.md", text), File("notes.md", b"n"))
    assert skills_in(files) == (Skill("ship", "Ship it.", "Go.", own, loaded=False),)
