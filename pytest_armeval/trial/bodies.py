"""What a question or a task folder does as a trial, where a test would have its own code."""

from pytest_armeval.agents.guidance import paragraphs
from pytest_armeval.tasks.checks import failed_check
from pytest_armeval.tasks.folders import TaskFolder
from pytest_armeval.tasks.grading import grade
from pytest_armeval.tasks.questions import Question
from pytest_armeval.tasks.replies import without_thinking
from pytest_armeval.trial.trial import ActiveTrial


def ask(question: Question, trial: ActiveTrial) -> None:
    trial.history = question.history
    if question.files and not trial.stored:
        # They may lie where the workspace hides the suite, so they are no part of its commit.
        trial.workspace.install(question.files, home=False)
        trial.workspace.checkout.mark()
    prompts = (question.prompt, *question.follow_ups)
    *_, last = [trial.agent.run(prompt) for prompt in prompts]
    if reason := failed_check(question, last.text):
        trial.set_status("failed", reason)
    elif trial.task.uses_judge:
        # Earlier answers are left out: they are the arm's, and only the last one is scored.
        asked = paragraphs(*(f"{m['role']}: {m['content']}" for m in question.history), *prompts)
        _judge(question, trial, asked, without_thinking(last.text))


def _judge(question: Question, trial: ActiveTrial, asked: str, answer: str) -> None:
    reference, topics = question.reference, question.expected_topics
    if question.expectations:
        work = {"actions": trial.agent.actions, "answer": answer, "diff": trial.freeze_diff()}
        trial.judge.checklist(question.expectations, question=asked, reference=reference, **work)
        return
    if not reference and topics and trial.context.plan.settings.grounded_from_topics:
        reference = trial.context.controller.docs_for(" ".join(topics)) or None
    trial.judge.score(answer, reference, question=asked, topics=topics)


def solve(folder: TaskFolder, trial: ActiveTrial) -> None:
    answer = trial.agent.run(folder.prompt)
    diff = trial.freeze_diff()
    # Stored answers have the grader's result already.
    if folder.grader and not trial.stored:
        # An agent that used most of its time must not leave the grader without any.
        trial.client.meter.renew_timeout()
        graded = grade(folder, trial.workspace)
        trial.output, trial.restored = graded.output, graded.restored
        if not graded.passed:
            trial.set_status("failed", graded.reason or "the grader failed")
    if trial.task.uses_judge and trial.status[0] == "passed":
        trial.judge.score(answer, folder.reference, folder.rubric, diff=diff)
