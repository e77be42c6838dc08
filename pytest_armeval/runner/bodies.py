"""What a question or a task folder does as a trial, where a test would have its own code."""

from collections.abc import Callable

from pytest_armeval.agents.guidance import paragraphs
from pytest_armeval.errors import ArmevalError
from pytest_armeval.records import Trial
from pytest_armeval.runner.trial import ActiveTrial, status_of
from pytest_armeval.tasks.checks import failed_check
from pytest_armeval.tasks.folders import TaskFolder
from pytest_armeval.tasks.grading import grade
from pytest_armeval.tasks.questions import Question

Body = Callable[[ActiveTrial], None]


def perform(trial: ActiveTrial, body: Body) -> Trial:
    """The whole trial, in any thread."""
    try:
        trial.begin()
        if not trial.result:
            body(trial)
    except ArmevalError as error:
        trial.settle(status_of(error), str(error))
    except Exception as error:
        trial.settle("error", f"{type(error).__name__}: {error}")
    return trial.finish()


def ask(question: Question, trial: ActiveTrial) -> None:
    settings = trial.bench.plan.settings
    trial.history = question.history
    prompts = (question.prompt, *question.follow_ups)
    answers = [trial.agent.run(prompt) for prompt in prompts]
    if reason := failed_check(question, answers[-1].text, settings.match):
        trial.settle("failed", reason)
    elif trial.task.uses_judge:
        reference, topics = question.reference, question.expected_topics
        if not reference and topics and settings.grounded_from_topics:
            reference = trial.bench.controller.docs_for(" ".join(topics)) or None
        # Earlier answers are left out: they are the arm's, and only the last one is scored.
        asked = paragraphs(*(f"{m['role']}: {m['content']}" for m in question.history), *prompts)
        trial.judge.score(answers[-1], reference, question=asked, topics=topics)


def solve(folder: TaskFolder, trial: ActiveTrial) -> None:
    workspace = trial.workspace
    answer = trial.agent.run(folder.prompt)
    diff = trial.freeze_diff()
    if folder.grader and not trial.graded_before():
        # An agent that used most of its time must not leave the grader without any.
        trial.line.renew_timeout()
        graded = grade(folder, workspace)
        trial.output = graded.output
        if not graded.passed:
            trial.settle("failed", graded.reason or "the grader failed")
            return
    if trial.task.uses_judge:
        trial.judge.score(answer, folder.reference, folder.rubric, diff=diff)
