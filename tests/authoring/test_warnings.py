"""What `fuseway check` warns of, and what it leaves alone."""

import pytest

from fuseway.cli.checking import check

X = "return: '{{ vars.x }}'"
A = "set: {y: '{{ steps.a }}'}"


def warnings(folder, **flows):
    for name, text in flows.items():
        (folder / f"{name}.yaml").write_text(text)
    problems = check([folder])["problems"]
    assert {problem["severity"] for problem in problems} <= {"warning"}, problems
    return [problem["message"] for problem in problems]


@pytest.mark.parametrize(
    ("steps", "said"),
    [
        (f"{{id: t, try: [set: {{x: 1}}]}}, {X}", "stays inside the 'try' on line 1; pass it out as steps.t.output"),
        (f"parallel: {{a: [set: {{x: 1}}]}}, {X}", "stays inside the 'parallel'"),
        (f"set: {{xs: 1}}, {X}", "no step sets it; did you mean 'xs'?"),
        (f"{A}, {{id: a, wait: 1}}", "cannot have ended before this one"),
        (f"{{if: true, then: [{{id: a, wait: 1}}], else: [{A}]}}", "cannot have ended before this one"),
        (f"parallel: {{l: [{{id: a, wait: 1}}], r: [{A}]}}", "cannot have ended before this one"),
        (A, "no step has that id"),
        ("python: 'pay:charge'", "there is no pay.py"),
        ("emit: nobody", "no flow listens for the event 'nobody'"),
        ("run_flow: its", "there is no flow 'its'; did you mean 'it'?"),
        ("http: 'http://a.test/{{ secrets.NEVER_SET }}'", "give the daemon FUSEWAY_SECRET_NEVER_SET"),
        ("{for: range(101), do: [wait: 0]}", "this loop has 101 turns and may take 100"),
        ("{for: range(30), do: [{for: range(30), do: [wait: 0]}]}", "at least 900 steps, and steps_per_run is 512"),
        ("{while: true, do: [wait: 1]}", "fails with loop_limit after 100 turns"),
        ("{for: [1, 2], do: [emit: {event: '{{ input }}', each: range(60)}]}", "sends 120 messages in a run"),
        ("return: input.name", 'write "{{ input.name }}"'),
        ("http: 'http://127.0.0.1:8470/hooks/it'", "it → it (it calls the webhook of it)"),
    ],
)
def test_a_likely_mistake_is_named(tmp_path, steps, said):
    [warning] = warnings(tmp_path, it=f"steps: [{steps}]")
    assert said in warning


@pytest.mark.parametrize(
    "steps",
    [
        f"set: {{x: 1}}, try: [set: {{x: 2}}], {X}",
        f"{{if: input, then: [set: {{x: 1}}]}}, {X}",
        f"set: '{{{{ input }}}}', {X}",
        f"parallel: {{l: [{{id: a, wait: 1}}]}}, {A}",
        f"{{while: steps.a is undefined, do: [{{if: not loop.first, then: [{A}]}}, {{id: a, wait: 1}}]}}",
        f"{{id: top, if: input, then: [{A}]}}, {{id: a, wait: 1}}, {{if: input, then: [jump: top]}}",
        "{while: true, do: [{if: input, then: [break]}]}",
        "{for: range(100), do: [wait: 0]}, {for: input.items, do: [wait: 0]}",
        "http: 'https://elsewhere.test/hooks/it'",
    ],
)
def test_what_can_work_is_left_alone(tmp_path, steps):
    assert warnings(tmp_path, it=f"steps: [{steps}]") == []


def test_a_cycle_names_its_flows_even_when_one_file_is_checked(tmp_path):
    flows = {
        "a": "on: {event: y}\nsteps: [emit: x]",
        "b": "on: {event: x}\nsteps: [run_flow: c]",
        "c": "steps: [emit: y]",
    }
    assert len(warnings(tmp_path, outside="steps: [emit: x]", **flows)) == 3
    [problem] = check([tmp_path / "a.yaml"])["problems"]
    assert problem["line"] == 2 and "a → b → c → a (a emits x; b runs c; c emits y)" in problem["message"]


def test_functions_and_test_files_are_checked_too(tmp_path):
    (tmp_path / "pay.py").write_text("def charge(): ...")
    flow = "steps: [python: 'pay:charge', python: 'pay:chrage']"
    assert warnings(tmp_path, it=flow) == ["pay.py has no 'chrage'; did you mean 'charge'?"]
    (tmp_path / "it.test.yaml").write_text("tests: [{name: a, expects: {}}]")
    assert [problem["severity"] for problem in check([tmp_path / "it.test.yaml"])["problems"]] == ["error"]
