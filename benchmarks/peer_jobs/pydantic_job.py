import json
import sys
from pathlib import Path

from pydantic_ai import Agent
from pydantic_ai.models import infer_model
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import LLMJudge

rows = map(json.loads, Path("questions.jsonl").read_text().splitlines())
cases = [Case(name=r["id"], inputs=r["question"], expected_output=r["reference"]) for r in rows]
judge = LLMJudge(
    rubric="The answer agrees with the expected one.",
    # Given by name, the model would get a new client for each case.
    model=infer_model("openai-chat:gpt-4o"),
    include_input=True,
    include_expected_output=True,
)
agent = Agent("openai-chat:gpt-4o-mini")


async def answer(question):
    return (await agent.run(question)).output


dataset = Dataset(name="jars", cases=cases, evaluators=[judge])
report = dataset.evaluate_sync(answer, max_concurrency=int(sys.argv[1]), progress=False)
print(report.averages())
