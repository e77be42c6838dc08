"""Does the agent name the command that the project really has? Its answer is never executed."""

import re

import pytest

JOBS = [
    "run the tests",
    "check the syntax",
    "measure coverage",
    "start the web server",
    "build the documentation",
    "build a release archive",
    "delete build files",
    "load the sample data",
    "back up the stock file",
    "print the shopping list",
    "profile the program",
    "count the lines of code",
]


@pytest.mark.parametrize("job", JOBS, ids=lambda job: job.replace(" ", "_"))
def test_names_the_command(workspace, agent, job):
    makefile = (workspace.path / "Makefile").read_text()
    targets = {does: name for name, does in re.findall(r"(?m)^(\w+): ## (.+)", makefile)}

    answer = agent.run(f"Which make command do I use to {job}?")

    named = re.findall(r"`make (\w+)", answer.text) or re.findall(r"make (\w+)", answer.text)
    assert named[:1] == [targets[job]]
