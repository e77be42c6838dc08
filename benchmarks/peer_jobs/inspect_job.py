from inspect_ai import Task, task
from inspect_ai.dataset import FieldSpec, json_dataset
from inspect_ai.model import GenerateConfig, get_model
from inspect_ai.scorer import model_graded_qa
from inspect_ai.solver import generate


@task
def jars(connections):
    config = GenerateConfig(max_connections=connections)
    answerer, judge = (
        get_model(f"openai/{name}", config=config, responses_api=False)
        for name in ("gpt-4o-mini", "gpt-4o")
    )
    return Task(
        dataset=json_dataset("questions.jsonl", FieldSpec(input="question", target="reference")),
        solver=generate(),
        scorer=model_graded_qa(model=judge),
        model=answerer,
        config=config,
    )
