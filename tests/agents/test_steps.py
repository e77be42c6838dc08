from hypothesis import given
from hypothesis import strategies as st

from pytest_armeval.agents.programs import codex
from pytest_armeval.agents.programs.log import Step, missing, steps_of


def run(id, command, **more):
    return Step(id, "shell", {"command": command}, **more)


def asked(id, command, second):
    call = {"type": "function_call", "call_id": id, "name": "shell"}
    payload = {**call, "arguments": {"command": command}}
    return {"type": "response_item", "timestamp": second, "payload": payload}


def ended(id, code):
    item = {"type": "CommandExecution", "id": id, "status": "completed", "exit_code": code}
    return {"type": "event_msg", "payload": {"type": "item_completed", "item": item}}


def test_a_subagents_steps_fall_into_place_without_its_copy_of_its_parents():
    parent = [asked("a", "make", 1), ended("a", 2), asked("c", "push", 4)]
    fork = [asked("a", "make", 2), asked("b", "test", 3), ended("b", 0)]
    assert steps_of([parent, fork], codex.steps_in) == [
        run("a", "make", ok=False, time="1"),
        run("b", "test", ok=True, time="3"),
        run("c", "push", ok=None, time="4"),
    ]


def test_a_server_that_repeats_an_id_loses_no_step():
    session = [asked("a", "test", 1), ended("a", 1), asked("a", "test", 2), ended("a", 0)]
    assert [step.ok for step in steps_of([session], codex.steps_in)] == [False, True]


def test_a_call_that_the_program_rewrote_is_known_by_its_id():
    assert missing([run("a", "cd /w && make")], [run("a", "make")], "/w") == []


@given(st.lists(st.sampled_from(["make", "test", "push"])), st.integers(0, 9), st.booleans())
def test_the_gateway_supplies_just_the_calls_that_a_session_lacks(commands, logged, same_ids):
    seen = [run(str(n), command) for n, command in enumerate(commands)]
    session = seen if same_ids else [run(f"own{n}", command) for n, command in enumerate(commands)]
    assert missing(seen, session[:logged], "/w") == seen[logged:]
