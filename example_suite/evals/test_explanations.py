"""A judged task. It needs a hosted model: add --matrix-cell gpt, or name a --judge-model."""


def test_explains_how_to_check_a_change(agent, judge):
    answer = agent.run("I changed pantry/stock.py. What should I run before I commit, and why?")
    judge.score(answer, reference="`make lint` to check the syntax, and `make check` to test.")
