"""`fuseway test`: that it passes what is right, and says what is wrong with the rest."""

import socket
import textwrap
from pathlib import Path
from xml.etree import ElementTree

import pytest

from fuseway.testing.suites import run_tests

EXAMPLES = Path(__file__).parents[2] / "examples"
CALL = (
    "steps: [{id: ask, http: {url: 'http://shop.test/a', json: {n: 1}, timeout: 5s}}, return: '{{ steps.ask.body }}']"
)


@pytest.fixture
def failures(tmp_path, monkeypatch):
    monkeypatch.setattr(socket, "socket", None)

    def run(flow, test, **others):
        for name, text in {"it": flow, "it.test": f"tests:\n  - {{name: t, {test}}}", **others}.items():
            (tmp_path / f"{name}.yaml").write_text(textwrap.dedent(text))
        [result] = run_tests(tmp_path)
        return result.failures

    return run


def test_every_example_has_tests_and_they_pass():
    results = [result for settings in EXAMPLES.rglob("fuseway.yaml") for result in run_tests(settings.parent)]
    assert [result for result in results if result.failures] == []
    assert {result.file.replace(".test", "") for result in results} == {
        str(file) for file in EXAMPLES.rglob("*.yaml") if ".test" not in file.name and file.stem != "fuseway"
    }


@pytest.mark.parametrize(
    ("expect", "said"),
    [
        ("output: {a: [1, <any>], b: true}", None),
        ("output: {a: [1, 3], b: true}", "output.a[1]: expected 3, got 2"),
        ("output: {a: [1, 2], b: 1}", "output.b: expected 1, got true"),
        ("output: {a: [1, 2]}", "output.b: not expected, got true"),
        ("output: null", 'output: expected null, got {"a":[1,2],"b":true}'),
        ("error: timeout", "status: expected failed, got completed"),
        ("took: 3s", "took: expected 3s, got 2s"),
        ("calls: []", "calls: expected 0, got 1 (ask)"),
        ("calls: [{method: post, json: {n: 2}}]", "calls[0].json.n: expected 2, got 1"),
        ("messages: 1", "messages: expected 1, got 0"),
        ("steps: {ask: {status: skipped}}", 'steps.ask.status: expected "skipped", got "completed"'),
        ("steps: {asks: {attempts: 1}}", "steps: the flow has no step 'asks'; did you mean 'ask'?"),
        ("paused: it", 'paused: expected ["it"], got []'),
        ("memory: {n: 1}", "memory.n: expected 1, but it is missing"),
    ],
)
def test_a_difference_is_named_by_its_place(failures, expect, said):
    replies = "replies: [{http: POST /a, body: {a: [1, 2], b: true}, after: 2s}]"
    assert failures(CALL, f"{replies}, expect: {{{expect}}}") == ([said] if said else [])


def test_a_call_with_no_reply_fails_the_test_even_if_caught_and_so_does_a_reply_left_over(failures):
    assert failures("steps: [try: [http: 'http://shop.test/a']]", "replies: [{http: /b}]") == [
        "no reply is scripted for GET http://shop.test/a (the step 0.try.0 of it); add one under 'replies'",
        "the reply on line 2 was never used",
    ]


@pytest.mark.parametrize("reply", ["after: 6s", "error: timeout"])
@pytest.mark.parametrize("flow", [CALL, "steps: [{id: ask, python: {call: 'a:b', timeout: 5s}}]"])
def test_a_slow_reply_meets_the_steps_own_timeout(failures, flow, reply):
    assert failures(flow, f"replies: [{{step: ask, {reply}}}], expect: {{error: timeout, took: 5s}}") == []


def test_the_guards_are_the_real_ones(failures):
    test = "later: [{times: 9}], replies: [{step: ask, status: 500, times: 3}], "
    expect = "expect: {error: http_status, paused: it, alerts: flow_paused, runs: 10}"
    assert failures(f"limits: {{failures_in_a_row: 3}}\n{CALL}", test + expect) == []
    looping = "on: {event: again}\nsteps: [emit: again]"
    assert failures(looping, "expect: {runs: 5, alerts: messages_dropped}") == []


def test_signals_secrets_and_memory_come_from_the_test(failures, monkeypatch):
    monkeypatch.setenv("FUSEWAY_SECRET_KEY", "the-real-one")
    flow = """
        steps:
          - {id: go, wait: {signal: go}}
          - http: {url: "http://shop.test", query: {key: "{{ secrets.KEY }}", by: "{{ steps.go.data }}"}}
          - memory: {add: n}
    """
    given = "memory: {n: 4}, later: [{at: 30d, signal: go, data: 7}], replies: [{http: GET /}], "
    assert failures(flow, given + "expect: {took: 30d, memory: {n: 5}, calls: [query: {key: secret-KEY, by: 7}]}") == []


def test_flows_that_never_rest_need_a_time(failures, monkeypatch):
    monkeypatch.setattr("fuseway.testing.play._MOST_TURNS", 500)
    flow = "on: {timer: tick}\nsteps: [timer: {name: tick, after: 1m}]"
    assert "such as 'for: 1h'" in failures(flow, "expect: {}")[0]
    assert failures(flow, "for: 190s, expect: {runs: 4}") == []


def test_a_mistake_in_either_file_is_named(failures):
    assert failures(CALL, "expct: {}") == ["line 2: unknown key 'expct'; did you mean 'expect'?"]
    assert failures("steps: [retrun: 1]", "expect: {}") == ["it.yaml:1: unknown step 'retrun'; did you mean 'return'?"]


def test_stored_runs_become_tests_that_pass_until_the_flow_changes(daemon, partner):
    flow = """
        steps:
          - {id: count, memory: {add: n, value: 5}}
          - {id: pages, for: [1, 2], concurrency: 2, do: [http: "PARTNER/page/{{ item }}"]}
          - {id: child, run_flow: {flow: child, wait: true}}
          - {id: go, wait: {signal: go}}
          - emit: done
          - http: {url: "PARTNER/{{ input }}", retry: {attempts: 2, delay: 1ms}}
          - return: ["{{ steps.count }}", "{{ steps.pages[1].body }}", "{{ steps.child }}", "{{ steps.go.data }}",
                     "{{ now() }}", "{{ uuid() }}", "{{ run.id }}"]
    """
    partner.replies |= {"/page/2": (200, {"é": ["no", "007"]}), "/down": 503}
    daemon.start(it=flow, child="on: {event: done}\nsteps: [http: PARTNER/child, return: 3]")
    for given in ("up", "down"):
        run = daemon.trigger("it", given)
        if given == "up":
            assert "when it has ended" in daemon.cli("test", "--from-run", run, expect=1).stderr
        daemon.post(f"/api/runs/{run}/signals/go", "yes")
        daemon.wait(run)
        daemon.write(f"{given}.test.yaml", daemon.cli("test", "--from-run", run).stdout)
    assert [result.failures for result in run_tests(daemon.folder)] == [[], []]

    daemon.write("it", flow.replace("pages[1]", "pages[0]"))
    shown = daemon.cli("test", "flows", "--junit", "out/junit.xml", expect=1).stdout
    report = ElementTree.parse(daemon.root / "out/junit.xml").getroot()
    assert (report.get("tests"), report.get("failures")) == ("2", "1")
    assert report.find("*/*/failure").get("message") in shown and "output[1].é" in shown


def test_an_error_of_ones_own_is_tried_again_if_it_says_so(failures):
    flow = "steps: [python: {call: 'a:b', retry: 3}]"
    replies = "{python: 'a:b', error: {code: busy, retry: true}}, {python: 'a:b', error: declined}"
    assert failures(flow, f"replies: [{replies}], expect: {{error: declined}}") == []


@pytest.mark.parametrize(
    ("first", "expect"),
    [("error: timeout", "calls: 4"), ("status: 504", "calls: 4"), ("status: 503", "calls: 2, error: http_status")],
)
def test_a_409_is_tried_again_if_an_earlier_attempt_may_be_in_flight(failures, first, expect):
    rest = "{step: ask, status: 409}" + (", {step: ask, status: 409}, {step: ask}" if expect == "calls: 4" else "")
    flow = CALL.replace("timeout: 5s", "retry: 5")
    assert failures(flow, f"replies: [{{step: ask, {first}}}, {rest}], expect: {{{expect}}}") == []


def test_headers_are_found_in_any_letter_case_after_a_replay_too(failures):
    flow = """
    steps:
      - {id: c, http: 'http://shop.test/a'}
      - set: {name: X-NEXT}
      - wait: 1h
      - return: >-
          {{ [steps.c.headers['X-Next'], steps.c.headers[vars.name], steps.c.headers.get('X-Next'),
          steps.c.headers.ETag,
          'X-Next' in steps.c.headers, 'X-Next' not in steps.c.headers, steps.c.body.A is defined] }}
    """
    reply = "{step: c, headers: {x-next: b, etag: e}, body: {a: 1}}"
    assert failures(flow, f"replies: [{reply}], expect: {{output: [b, b, b, e, true, false, false]}}") == []


def test_files_are_neither_read_nor_written(failures, tmp_path):
    (tmp_path / "box").mkdir()
    flow = """
    steps:
      - {id: up, http: {url: 'http://shop.test/a', bytes: {folder: box, path: absent.pdf}}}
      - id: down
        http: {url: 'http://shop.test/b', multipart: {n: 1}, save_to: {folder: box, path: a/b.txt}}
      - return: '{{ steps.down.body }}'
    """
    calls = "[{method: POST, bytes: {path: absent.pdf, folder: box}}, {multipart: {n: 1}, save_to: <any>}]"
    test = f"replies: [{{step: up}}, {{step: down, body: hi}}], expect: {{calls: {calls}, output: OUT}}"
    test = test.replace("OUT", "{folder: box, path: a/b.txt, size: 2}")
    assert failures(flow, test, fuseway="folders: {box: box}") == []
    assert not list((tmp_path / "box").iterdir())
    assert "box" in failures(flow, test, fuseway="folders: {bin: box}")[0]


@pytest.mark.parametrize(
    ("given", "expect"),
    [
        ("{to: a, say: ON}", "messages: [{publish: a/set, payload: ON, qos: 1, retain: false}]"),
        *((f"{{to: '{to}', say: ON}}", "error: invalid_value, messages: 0") for to in ("a/b", "+", "#", "", "$SYS")),
        ("{to: a, say: {base64: '*'}}", "error: invalid_value, messages: 0"),
    ],
)
def test_publish_is_a_message_whose_topic_data_cannot_reshape(failures, given, expect):
    flow = "steps: [publish: {topic: '{{ input.to }}/set', payload: '{{ input.say }}'}]"
    assert failures(flow, f"input: {given}, expect: {{{expect}}}", fuseway="mqtt: mqtt://127.0.0.1") == []


@pytest.mark.parametrize(
    ("test", "said"),
    [
        ("input: {s: 1}, expect: {response: {status: 200, text: a, headers: {X-N: 1}}}", None),
        ("input: {s: 1}, expect: {response: {text: b}}", 'response.text: expected "b", got "a"'),
        ("input: {s: 11}, expect: {response: {status: 200}}", "response.status: expected 200, got 202"),
        ("expect: {response: {status: 422}}", None),
        ("expect: {response: {status: 422}, output: 1}", "output: the input was refused, so no run began"),
        ("expect: {}", "the input was refused: the input does not fit the flow's schema: s: is required"),
    ],
)
def test_a_test_sees_what_the_sender_is_answered(failures, test, said):
    steps = "[wait: '{{ input.s }}', respond: {text: a, headers: {x-n: 1}}, respond: {text: b}]"
    assert failures(f"on: webhook\ninput: {{required: [s]}}\nsteps: {steps}", test) == ([said] if said else [])


def test_the_guide_to_undoing_passes_its_own_test(tmp_path):
    flow, test = (
        part.partition("```")[0] for part in (EXAMPLES.parent / "docs/guides/undo.md").read_text().split("```yaml")[1:]
    )
    (tmp_path / "order.yaml").write_text(flow)
    (tmp_path / "order.test.yaml").write_text(test)
    assert [result.failures for result in run_tests(tmp_path)] == [[]]


def test_a_run_that_times_out_is_undone(failures):
    flow = "timeout: 1m\nsteps: [{id: hold, memory: {add: n}, undo: [memory: {add: n, value: -1}]}, wait: 1h]"
    assert not failures(flow, "expect: {error: {code: run_timeout}, memory: {n: 0}, steps: {hold: {undone: true}}}")
    assert failures(flow, "expect: {error: {code: run_timeout}, steps: {hold: {undone: false}}}")


def test_a_test_counts_rounds_and_each_has_the_flows_timeout(failures):
    flow = "{timeout: 90m, steps: [wait: 1h, continue_as_new: {input: '{{ input + 1 }}'}]}"
    test = "input: 0, for: 210m, expect: {status: waiting, continued: 2, runs: [{input: 3}]}"
    assert failures(flow, test) == ["continued: expected 2, got 3"]


@pytest.mark.parametrize(
    ("flow", "expect"),
    [
        ("", "status: queued, continued: 5, paused: it"),
        ("overflow: wait,", "status: queued, paused: it"),
        ("root: true,", "status: queued, paused: [], alerts: root_not_paused"),
    ],
)
def test_the_guards_catch_rounds_with_no_wait(failures, flow, expect):
    flow = f"{{{flow} limits: {{runs_per_minute: 5}}, steps: [continue_as_new: {{input: 1}}]}}"
    assert failures(flow, f"for: 10m, expect: {{{expect}}}") == []


def test_a_round_cannot_be_given_more_than_message_size(failures):
    flow = "{limits: {message_size: 10}, steps: [continue_as_new: {input: '{{ input }}abc'}]}"
    assert failures(flow, "input: '', expect: {error: msg_too_big, continued: 2}") == []
