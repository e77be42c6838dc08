import json
import threading
import time

from pytest_armeval.store import Store
from tests.support import mcp_server
from tests.support.provider import completion, verdict

SKILL = "---\nname: labels\ndescription: How to write a label for a jar.\n---\nUse two colons.\n"


def test_every_arms_prompt_is_the_same_but_for_its_treatment(suite):
    suite.write(
        {
            "terse.md": "Be terse in every reply.",
            "book/a.md": "# Part\nPart 0 is blue.",
            "labels/SKILL.md": SKILL,
        }
    )
    suite.questions(1)
    run = suite.run(
        "--arm=baseline,profile:terse.md,docs:book,skill:labels", "--armeval-concurrency=1"
    )

    plain, profile, docs, skill = sorted(
        (request.body["messages"] for request in suite.provider.requests),
        key=lambda messages: [w in str(messages) for w in ("colons", "blue", "terse")],
    )
    assert plain == [{"role": "user", "content": "Part 0?"}]
    assert profile == [{"role": "system", "content": "Be terse in every reply."}, *plain]
    assert docs[0]["content"].endswith("Part 0 is blue.\n</documentation>\n\nPart 0?")
    assert ("Use two colons." in skill[0]["content"], skill[1:]) == (True, plain)
    assert [trial["delivered"] for trial in run.trials] == [None, True, True, True]


def test_the_report_tells_how_often_tools_and_the_expected_skill_were_used(suite):
    def script(request):
        tools = [tool["function"]["name"] for tool in request.body.get("tools", ())]
        if tools and "Part 0" in request.text and request.body["messages"][-1]["role"] == "user":
            return completion(tools=[(tools[0], {"name": "labels", "query": "part"})])
        return "make check"

    suite.provider.script = script
    suite.write({"shelf/labels/SKILL.md": SKILL, "book/a.md": "Part 0 is blue."})
    suite.questions(2, contains="make check", expected_skill="labels")
    run = suite.run("--arm=skills:shelf,search:book")

    skills, search = (summary["metrics"] for summary in run.report["summaries"])
    assert (skills, search) == ({"skill_opened": 0.5}, {"tools_called": 0.5})


def test_an_mcp_server_answers_a_worker_through_the_controller(suite):
    def script(request):
        last = request.body["messages"][-1]
        return (
            last["content"]
            if last["role"] == "tool"
            else completion(tools=[("echo", {"text": "make check"})])
        )

    suite.provider.script = script
    suite.configure(f"[mcp.helper]\ncommand = {json.dumps(list(mcp_server.command('echo')))}")
    suite.questions(1)

    assert suite.run("--arm=mcp:helper", "-n1").statuses == ["passed"]


def test_an_interrupt_does_not_wait_for_a_tool_that_hangs(suite):
    asked = threading.Event()
    suite.provider.script = lambda _: asked.set() or completion(tools=[("hang", {})])
    suite.configure(f"[mcp.helper]\ncommand = {json.dumps(list(mcp_server.command('hang')))}")
    suite.questions(1)

    with suite.spawn("--arm=mcp:helper") as process:
        assert asked.wait(60)
        time.sleep(2)  # for the call to reach the server, which then never answers
        process.terminate()
        try:
            process.communicate(timeout=60)
        finally:
            process.kill()

    [trial] = Store(suite.path).find("last").load().trials
    assert (process.returncode, trial.status) == (2, "skipped")


def test_the_baseline_never_has_the_skill_under_test(suite):
    suite.commit({".claude/skills/labels/SKILL.md": SKILL, "drafts/labels/SKILL.md": SKILL})
    suite.configure(harness="chat")
    suite.tests("def test_it(workspace): assert not list(workspace.path.rglob('SKILL.md'))")

    assert suite.run("--arm=baseline,skill:drafts/labels").statuses == ["passed"] * 2


def test_conversations_with_reminders_and_cell_plugins(suite):
    suite.provider.script = lambda request: "make check and more"
    suite.write({"terse.md": "Be terse."})
    suite.questions(1, follow_ups=["And then?", "And last?"], regex="^make check$")
    flags = (
        "--armeval-session-turns=2",
        "--armeval-turn-reminder",
        "--armeval-plugins=caveman,truncate:10",
    )
    run = suite.run("--arm=profile:terse.md", *flags)

    system, *rest = (message["content"] for message in suite.provider.requests[-1].body["messages"])
    assert system.startswith("Be terse.\n\n")
    assert rest == [
        "Part 0?",
        "make check and more",
        "<reminder>\nBe terse.\n</reminder>\n\nAnd then?",
    ]
    assert run.statuses == ["passed"]


def test_settings_arrive_in_each_cells_requests_and_a_named_cell_beats_the_model_flag(suite):
    suite.provider.script = lambda r: verdict(50) if r.is_judge else "An answer."
    cells = '[[matrix.cells]]\nname = "a"\nmodel = "openai/gpt-4o"\n[[matrix.cells]]\nname = "b"'
    suite.configure(cells, temperature=0.3, seed=5, max_tokens=77)
    suite.questions(1, reference="Blue.")
    judge = (
        "--judge-model=openai/gpt-4.1",
        f"--judge-api-base={suite.provider.url}",
        "--judge-temperature=0.1",
    )
    run = suite.run(
        "--arm=baseline",
        "--matrix-cell=a,b",
        "--armeval-model=openai/gpt-4.1-mini",
        "--judge-panel",
        *judge,
    )

    fields = ("model", "temperature", "seed", "max_tokens")
    assert sorted(tuple(map(r.body.get, fields)) for r in suite.provider.requests) == [
        *[("gpt-4.1", 0.1, None, None)] * 6,
        ("gpt-4.1-mini", 0.3, 5, 77),
        ("gpt-4o", 0.3, 5, 77),
    ]
    assert run.trials[0]["metrics"] == {"judge_spread": 0}


def test_a_grounded_judge_gets_the_same_docs_for_every_arm(suite):
    suite.provider.script = lambda r: verdict(50) if r.is_judge else "An answer."
    suite.write({"book/a.md": "# Colours\nThe lid is turquoise."})
    suite.questions(1, expected_topics=["lid"])
    suite.run("--arm=baseline,docs:book", "--judge", "--armeval-grounded-from-topics")

    first, second = (request.text for request in suite.provider.requests if request.is_judge)
    assert first == second
    assert "turquoise" in first


def test_the_check_tells_how_well_the_judge_ranks_references(suite):
    rows = [
        {"question": f"Part {n}?", "reference": f"It is the part of number {n}, truly."}
        for n in range(3)
    ]
    suite.write({"evals/eval_parts.json": json.dumps(rows)})
    suite.provider.script = lambda request: verdict(50)

    assert suite.run("--armeval-check").code == 5
    assert suite.provider.requests == []
    undiscerning = suite.run("--armeval-check", "--judge")
    assert (undiscerning.code, "0%" in undiscerning.text) == (1, True)


def test_a_subject_file_starts_a_run_and_ends_in_a_scorecard(suite):
    suite.questions(6, contains="colons")
    subject = (
        '[subject]\nid = "jar-labels"\nkind = "skill"\nref = "labels"\n[suite]\npaths = ["evals"]\n'
    )
    suite.write(
        {"labels/SKILL.md": SKILL, "subject.toml": subject, "test_other.py": "assert False"}
    )
    run = suite.run("--armeval-subject=subject.toml", "-n1")

    assert (run.code, run.comparison["verdict"]) == (0, "better"), run.text
    assert run.report["scorecard"]["id"] == "jar-labels"
