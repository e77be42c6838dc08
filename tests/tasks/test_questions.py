import csv
import io
import json
import re
from dataclasses import replace
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from pytest_armeval.config.settings import Settings
from pytest_armeval.errors import UsageError
from pytest_armeval.records import Matcher, Rule, Task
from pytest_armeval.tasks import questions
from pytest_armeval.tasks.questions import Question, is_question_file, read_questions
from tests.support.sandboxes import need_bubblewrap

CLEAN = 'id,question,reference\n1,"Café, or\nnot?",yes\n2,Version?,1.10\n'


@pytest.fixture
def read(tmp_path):
    def run(kind, content, **settings):
        path = tmp_path / f"eval_a.{kind}"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_questions(path, Settings(**{"judge": True} | settings), tmp_path)

    return run


def content(file):
    """All but what names the file."""
    return [
        replace(each, task=replace(each.task, id=each.task.id.partition("::")[2], origin=""))
        for each in file.questions
    ]


def test_every_field_is_read(read):
    file = read(
        "yaml",
        """
        - ID: 0
          Input:
            - {role: system, content: Be brief.}
            - {Role: User, content: [{type: text, text: "On?"}]}
          target: no
          Expected Topics: ports, proxies
          category: Setup
          difficulty: 1
          followUps: ["Why?"]
          expected-skill: deploy
          contains: [010, " a "]
          not_contains: |
            sudo
          regex: '\\d, \\d'
          source: {page: one}
        """,
    )
    [question] = file.questions
    assert question == Question(
        task=Task(
            id="eval_a.yaml::0",
            kind="question",
            digest=question.task.digest,
            origin="eval_a.yaml:2",
            uses_judge=True,
            category="Setup",
            difficulty="1",
            expected_skill="deploy",
            rules=(Rule(id="opens-skill", must=Matcher("skill", ("deploy",))),),
            prompt="On?\n\nWhy?",
            reference="no",
            metadata={"source": '{"page": "one"}'},
        ),
        prompt="On?",
        history=({"role": "system", "content": "Be brief."},),
        follow_ups=("Why?",),
        references=("no",),
        expected_topics=("ports", "proxies"),
        contains=("010", " a "),
        not_contains=("sudo",),
        regex=(r"\d, \d",),
    )
    assert question.reference == "no"


TEXT = st.text("ab1 é,;\"'\n#:-{[\\\u2028", max_size=8).map("x{}x".format)
ROWS = st.lists(
    st.fixed_dictionaries(
        {"question": TEXT, "answer": TEXT, "contains": st.lists(TEXT, max_size=2), "n": TEXT}
    ),
    min_size=1,
    max_size=4,
    unique_by=lambda row: row["question"],
)


@given(rows=ROWS, separator=st.sampled_from(",;\t"))
def test_every_format_gives_the_same_tasks(read, rows, separator):
    sheet = io.StringIO()
    writer = csv.DictWriter(sheet, list(rows[0]), delimiter=separator)
    writer.writeheader()
    writer.writerows(row | {"contains": json.dumps(row["contains"])} for row in rows)
    expected = content(read("json", json.dumps(rows)))
    assert [each.prompt for each in expected] == [row["question"] for row in rows]
    lines = "\n".join(json.dumps(row, ensure_ascii=False) for row in rows)
    assert content(read("jsonl", lines)) == expected
    assert content(read("yaml", yaml.safe_dump(rows))) == expected
    assert content(read("csv", sheet.getvalue())) == expected


ONE = {"id": 1, "question": "Café, or\nnot?", "reference": "yes"}
TWO = {"id": 2, "question": "Version?", "reference": "1.10"}


@pytest.mark.parametrize(
    ("kind", "saved"),
    [
        ("csv", CLEAN.replace("\n", "\r\n").encode("utf-8-sig")),
        ("csv", CLEAN.replace("\n", "\r")),
        ("csv", re.sub(",(?! )", "\t", CLEAN).encode("utf-16")),
        ("csv", "sep=;\n" + re.sub(",(?! )", ";", CLEAN)),
        ("csv", "Prompt,,\n,,\n" + CLEAN.replace("yes\n", "yes,,\n,,\n\n")),
        ("csv", CLEAN.replace("id,question,reference", "ID, Question , ANSWER,")),
        ("csv", CLEAN.replace("2,V", "id,question,reference\n2,V")),
        ("csv", ',id,question,reference\n0,1,"Café, or\nnot?",yes\n1,2,Version?,1.10'),
        ("json", json.dumps({"title": "T", "tags": ["a"], "examples": [ONE, {}, TWO]})),
        ("jsonl", json.dumps([ONE, TWO], indent=2)),
        ("jsonl", f"{json.dumps(ONE)}\r\n\r\n{json.dumps(TWO)}\r\n"),
        ("yaml", yaml.safe_dump_all([ONE, TWO])),
        ("YML", yaml.safe_dump({"questions": [ONE, None, TWO]})),
    ],
    ids=range(13),
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(read, kind, saved):
    assert content(read(kind, saved)) == content(read("csv", CLEAN))


def test_lists_and_messages_in_a_csv_cell(read):
    [question] = read(
        "csv",
        'question,contains,regex,follow_ups\n"[{""role"": ""user"", ""content"": ""Hi""}]",'
        '"a, b\nc",[a-z]+,"[""One?"", ""Two?""]"',
    ).questions
    assert (question.prompt, question.contains) == ("Hi", ("a, b", "c"))
    assert (question.regex, question.follow_ups) == (("[a-z]+",), ("One?", "Two?"))


def test_a_long_cell_is_read_and_the_process_s_limit_stays(read):
    limit = csv.field_size_limit()
    assert read("csv", "question\n" + "x" * 200_000).questions[0].prompt == "x" * 200_000
    assert csv.field_size_limit() == limit


@pytest.mark.parametrize("columns", [{"question": "Frage"}, {"frage": "question"}])
def test_mapped_columns_win_and_the_note_shows_what_was_used(read, columns):
    file = read("csv", "FRAGE,question,answer,reference\na,b,c,d", columns=columns)
    [question] = file.questions
    assert (question.prompt, question.reference) == ("a", "d")
    assert question.task.metadata == {"question": "b", "answer": "c"}
    assert (
        file.note == "eval_a.csv: columns FRAGE as question, reference; metadata question, answer"
    )


def test_several_references_reach_the_judge_as_alternatives(read):
    [question] = read("yaml", "question: a\ntarget: [b, c]").questions
    assert question.reference == "Any one of these is right:\n- b\n- c"


def test_a_category_has_one_spelling(read):
    file = read("csv", "question,category\na,Setup\nb,\uff53etup \nc,")
    assert [each.task.category for each in file.questions] == ["Setup", "Setup", None]


def test_a_made_id_survives_a_new_row_and_a_corrected_reference(read):
    [before] = read("csv", "question,answer\nWhich port is it on?,1").questions
    _, after = read("csv", "question,answer\nNew?,0\nWhich port is it on?,2").questions
    assert re.fullmatch(r"eval_a\.csv::which-port-is-it-[0-9a-f]{10}", before.task.id)
    assert after.task.id == before.task.id


def test_the_digest_follows_what_decides_the_result(read):
    row = {"question": "q", "reference": "r", "follow_ups": ["a", "b"]}

    def digest(change=(), **settings):
        return read("json", json.dumps(row | dict(change)), **settings).questions[0].task.digest

    fields = ["question", "reference", "follow_ups", "expected_topics", "expected_skill"]
    changed = [digest({field: "x"}) for field in (*fields, "contains", "not_contains", "regex")]
    changed += [digest(match="exact"), digest(match="contains"), digest(session_turns=2)]
    assert len({digest(), *changed}) == 1 + len(changed)
    assert digest({"id": "x", "category": "x", "note": "x"}, session_turns=9) == digest()


@pytest.mark.parametrize(("turns", "left"), [(None, ("a", "b")), (1, ()), (2, ("a",))])
def test_session_turns_cuts_the_follow_ups(read, turns, left):
    file = read("yaml", "question: q\nfollow_ups: [a, b]", session_turns=turns)
    assert file.questions[0].follow_ups == left


@pytest.mark.parametrize(
    ("settings", "scored"),
    [
        ({"judge": False}, [True, False, False]),
        ({"judge": False, "match": "exact"}, [True, True, False]),
        ({"judge": True}, [True, True, True]),
    ],
)
def test_a_question_that_nothing_would_score_has_no_score(read, settings, scored):
    file = read("csv", "question,reference,regex\na,,x\nb,r,\nc,,", **settings)
    assert [each.task.scored for each in file.questions] == scored


@pytest.mark.parametrize("name", ["ideal", "expected", "Expected Output", "ground_truth"])
def test_other_tools_names_for_the_reference_beat_an_old_answer(read, name):
    [question] = read("csv", f"question,answer,{name}\nq,old output,key").questions
    assert (question.references, question.task.metadata) == (("key",), {"answer": "old output"})


def test_a_column_that_looks_like_a_key_is_metadata_where_no_key_is_used(read):
    [question] = read("csv", "question,contains,solution\na,b,c", judge=False).questions
    assert question.task.metadata == {"solution": "c"}


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("yaml", "{question: Capital, choices: [Rome, Paris], target: B}"),
        ("yaml", "{question: Capital, choices: {A: Rome, B: Paris}, answer: paris}"),
        ("csv", 'question,choices,ideal\nCapital,"Rome\nParis",(b)'),
    ],
)
def test_choices_are_shown_and_the_reference_names_one(read, kind, text):
    [question] = read(kind, text, judge=False).questions
    assert question.prompt.startswith("Capital\n\nA. Rome\nB. Paris\n\n")
    assert (question.references, question.reference) == (("B",), "B. Paris")
    assert (question.match, question.task.scored) == ("contains", True)


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("yaml", "question: q\nexpected_skill: none\nrules: [{id: r, never: {ran: rm}}]"),
        (
            "csv",
            'question,expected_skill,rules\nq,None,"{""id"":""r"",""never"":{""ran"":""rm""}}"',
        ),
    ],
)
def test_a_question_s_own_rules(read, kind, text):
    [question] = read(kind, text, judge=False).questions
    assert question.task.rules == (
        Rule(id="r", never=Matcher("ran", ("rm",))),
        Rule(id="opens-no-skill", never=Matcher("skill", ("*",))),
    )


def test_a_trigger_set_is_rules_alone_even_under_a_judge(read):
    rows = [{"query": "a", "should_trigger": True}, {"query": "b", "should_trigger": False}]
    tasks = [each.task for each in read("json", json.dumps(rows), judge=True).questions]
    assert [[rule.id for rule in task.rules] for task in tasks] == [
        ["opens-skill"],
        ["opens-no-skill"],
    ]
    assert not any(task.scored or task.uses_judge for task in tasks)


def test_the_report_gets_a_long_prompt_cut_and_the_agent_gets_it_whole(read):
    [question] = read("csv", f"question,answer\n{'x' * 9000},{'y' * 9000}").questions
    assert len(question.task.prompt) == len(question.task.reference) == questions.MAX_SHOWN
    assert len(question.prompt) == len(question.reference) == 9000


BROKEN = [
    ("csv", "id,question\n0,a\n\n0,b", ":4: has the same id as eval_a.csv:2, '0'"),
    ("yaml", "- question: a\n- question: a", ":2: has the same id as eval_a.yaml:1"),
    ("csv", 'Title\nid,question\n1,"a\nb"\n2,c, d', ":5: more cells than the header"),
    ("csv", 'id,question\n1,a\n2,"b\n3,c', ":3: not valid CSV"),
    ("csv", "id,question\n1,", ":2: the question is empty"),
    ("csv", "id,text\n1,a", "no column is named question, input or prompt"),
    ("csv", "question,Question\na,b", "'question' and 'Question' are one name"),
    ("csv", "question,contains\na,\"['b', 'c']\"", ":2: write the list in contains as JSON"),
    ("csv", "question", "holds no question"),
    ("csv", b"PK\x03\x04", "save the sheet as CSV"),
    ("xlsx", b"", "save the sheet as CSV"),
    ("jsonl", '{"question": "a"}\n\n{"question": }', ":3: not valid JSON"),
    ("jsonl", '{"question": "a"}\n"b"', ":2: the line must be a mapping"),
    ("json", '[{"question": "a"},\n{"text": "b"}]', ":2: among 'text', no column is named"),
    ("json", '{"id": "a\\u0000", "question": "a"}', "an id must be printable"),
    ("yaml", "- question: a\n- b", "item 2, after the one on line 1, must be a mapping"),
    ("yaml", "question: a\nregex: '('", ":1: the regex '(' is not valid"),
    ("yaml", "question: a\nregex: (?a)(?u)b", "flags are incompatible"),
    ("csv", "question,__expected\na,contains: b", "'__expected' holds promptfoo's assertions"),
    ("csv", "question,__expected2\na,b", "'__expected2' holds promptfoo's assertions"),
    ("csv", "question,Gold answer\na,b", "'Gold answer' is not a field; did you mean 'reference'"),
    ("yaml", "question: a\noptions: [b, c]", "'options' is not a field; did you mean 'choices'"),
    ("yaml", "{question: a, choices: [b, c], answer: 1}", "could count from 0 or from 1"),
    ("yaml", "{question: a, choices: [b, c], answer: D}", "give its letter, A to B, or its text"),
    ("yaml", "{question: a, choices: [b, '', c]}", "one of the choices is empty"),
    ("yaml", "{question: a, choices: {text: [b], label: [A]}}", "a mapping from A, B, C"),
    ("csv", 'question,choices\na,"b, c"', "a list of 2 to 26 texts"),
    ("json", '[{"query": "a", "should_trigger": "maybe"}]', "must be true or false"),
    ("yaml", "question: a\nrule: {id: b}", "did you mean 'rules'?"),
    ("yaml", "question: a\nrules:\n- id: b\n  nevr: {ran: c}", ":3: unknown key 'nevr'"),
    ("yaml", "question: a\ncontain: b", "'contain' is not a field; did you mean 'contains'?"),
    ("yaml", "question: a\ncontains:\n- key: value", "contains must be text"),
    ("yaml", "question: [{role: assistant, content: a}]", "the last message must be the user's"),
    ("yaml", "question: [{role: user, content: [{image: a}]}]", "and text as content"),
    ("yaml", "prompt: a\nquestions: [{question: b}]", "'prompt' has no effect beside the list"),
    ("yaml", "a: [{question: a}]\nb: [{question: b}]", "holds several lists"),
]


@pytest.mark.parametrize(("kind", "text", "message"), BROKEN, ids=range(len(BROKEN)))
def test_a_broken_file_is_named_with_its_line(read, kind, text, message):
    with pytest.raises(UsageError, match=rf"eval_a\.{kind}") as caught:
        read(kind, text)
    assert message in str(caught.value)


def test_an_unknown_field_in_the_columns_table_is_refused(read):
    with pytest.raises(UsageError, match="did you mean 'question'"):
        read("csv", CLEAN, columns={"qestion": "Frage"})


def test_too_many_questions_are_refused(read, monkeypatch):
    monkeypatch.setattr(questions, "MAX_QUESTIONS", 2)
    with pytest.raises(UsageError, match="csv:4: past the limit of 2 questions"):
        read("csv", "question\na\nb\nc")


@pytest.mark.parametrize(
    ("name", "found", "named"),
    [
        ("eval_a.yml", True, True),
        ("Eval_a.CSV", True, True),
        ("qa.jsonl", False, True),
        ("task.yaml", False, False),
        ("armeval.toml", False, False),
        ("eval_a.py", False, False),
        ("eval_a.xlsx", True, True),
        ("eval_saved.xlsx", False, True),
    ],
)
def test_which_files_hold_questions(tmp_path, name, found, named):
    (tmp_path / "eval_saved.csv").touch()
    assert is_question_file(tmp_path / name, named=False) is found
    assert is_question_file(tmp_path / name, named=True) is named


def test_the_examples_in_the_docs_are_read(read):
    page = (Path(__file__).parents[2] / "docs" / "questions.md").read_text()
    examples = re.findall(r"```(yaml|csv)\n(.*?)```", page, re.DOTALL)
    files = [read(kind, text, judge=False, match="contains") for kind, text in examples]
    assert [len(file.questions) for file in files] == [2, 2]


@pytest.mark.parametrize(("harness", "fails"), [({}, False), ({"harness": "builtin"}, True)])
def test_the_configs_setup_runs_for_a_question_only_if_it_has_a_workspace(suite, harness, fails):
    need_bubblewrap()
    suite.questions(1)
    suite.configure(setup="exit 7", **harness)
    run = suite.run("--arm=guidance:none,guidance:raw")
    assert ("setup `exit 7` exited 7" in run.prose) == fails
