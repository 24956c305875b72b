"""The `sql` step on real databases: by itself, which is quick, and then in a daemon."""

import asyncio
import itertools
import json
import shutil
from contextlib import closing
from types import SimpleNamespace
from uuid import uuid4

import pytest

from fuseway.actors.worker.calls.context import WorkerCall
from fuseway.engine.data.errors import StepError, TransientError
from fuseway.engine.flows.loader import load_flow
from fuseway.engine.reading.document import InvalidDocument
from fuseway.engine.runtime.calls import Request
from fuseway.engine.settings.workspace import load_settings
from fuseway.plugins.steps.sql import Sql, probe
from support import databases
from support.waiting import until

TABLES = (f"t{number}" for number in itertools.count())
ENDLESS = {
    "sqlite": "WITH RECURSIVE s(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s) SELECT n FROM s",
    "postgresql": "SELECT generate_series(1, 1000000000000) AS n",
    "mysql": "SELECT seq AS n FROM seq_1_to_1000000000000",
}


@pytest.fixture(scope="module")
def postgresql():
    with databases.postgresql(tls=True) as server:
        yield server


@pytest.fixture(scope="module")
def mysql():
    with databases.mariadb(tls=True) as server:
        yield server


class Database:
    """Makes attempts as a worker does. `T` in a query stands for a table of this test's own."""

    def __init__(self, kind, url, workspace):
        self.kind, self.url, self.table, self.runner = kind, url, next(TABLES), asyncio.Runner()
        nothing = dict.fromkeys(("conceal", "checkpoint", "stopped", "secret"), lambda *_: None)
        self.world = SimpleNamespace(resources={}, workspace=workspace, **nothing)
        self.configure()

    def configure(self, egress=None, **connection):
        settings = {"connections": {"db": {"url": self.url} | connection}, "egress": egress}
        self.world.settings = load_settings(json.dumps(settings))

    def attempt(self, query=None, key=None, timeout=30, execute=Sql.execute, **options):
        request = {"connection": "db", "once": False, "max_rows": 10_000, **options} | (
            {"query": query} if query else {}
        )
        request = json.loads(json.dumps(request).replace(" T ", f" {self.table} "))
        call = Request("sql", request, execute, False, "step", "0", key or uuid4().hex, timeout, 1)
        return WorkerCall(self.world, call).guarded()

    def __call__(self, query=None, **options):
        return self.runner.run(self.attempt(query, **options))

    def failure(self, query=None, **options):
        with pytest.raises(StepError) as caught:
            self(query, **options)
        assert databases.PASSWORD not in str(caught.value)
        return caught.value

    def numbers(self):
        return [row["n"] for row in self("SELECT n FROM T ORDER BY n")["rows"]]

    def close(self):
        for pool in self.world.resources.get(("sql", "pools"), {}).values():
            pool.retire()
        self.runner.close()


@pytest.fixture(params=["sqlite", "postgresql", "mysql"])
def db(request, tmp_path):
    url = "sqlite:///shop.db" if request.param == "sqlite" else request.getfixturevalue(request.param).url
    with closing(Database(request.param, url, tmp_path)) as db:
        db("CREATE TABLE T (n INT PRIMARY KEY, note TEXT)")
        assert (tmp_path / "shop.db").exists() == (db.kind == "sqlite")
        yield db


def only(*kinds):
    return pytest.mark.parametrize("db", kinds, indirect=True)


ADD = "INSERT INTO T (n) VALUES (:n)"


def test_parameters_rows_and_counts(db):
    note = "it's :n \\ 100% %s ? 🦆"
    each = [{"n": 1}, {"n": 2, "note": None, "unused": 0}]
    added = db("INSERT INTO T VALUES (:n, :note) RETURNING n", params={"note": note}, each=each)
    assert added == {"rows": [{"n": 1}, {"n": 2}], "count": 2}
    assert db(ADD, each=[]) == {"rows": [], "count": 0}
    assert db("UPDATE T SET n = n WHERE n > :n", each=[{"n": 0}, {"n": 1}]) == {"rows": [], "count": 3}
    found = db("SELECT note, ':x; 5%' AS \"a:b\" /* :y' */ FROM T WHERE n=:n; -- :z", params={"n": 1})
    assert found == {"rows": [{"note": note, "a:b": ":x; 5%"}], "count": 1}
    assert db("SELECT '5%' AS a FROM T WHERE n = 1")["rows"] == [{"a": "5%"}]
    for test, ids, count in [("IN", [1, 9], 1), ("IN", [], 0), ("NOT IN", [], 2), ("not in", [2], 1), ("IN", 2, 1)]:
        assert db(f"SELECT n FROM T WHERE n {test} (:ids)", params={"ids": ids})["count"] == count
    both = db(statements=[{"query": ADD, "params": {"n": 3}}, {"query": "SELECT max(n) AS n FROM T "}])
    last = {"rows": [{"n": 3}], "count": 1}
    assert both == last | {"results": [{"rows": [], "count": 1}, last]}


def test_values_come_back_exactly(db):
    decimal, time, blob = {
        "sqlite": ("TEXT", "TEXT", "BLOB"),
        "postgresql": ("NUMERIC(40, 10)", "TIMESTAMPTZ", "BYTEA"),
        "mysql": ("DECIMAL(40, 10)", "TIMESTAMP(6)", "BLOB"),
    }[db.kind]
    db("DROP TABLE T ")
    db(f"CREATE TABLE T (d {decimal}, t {time}, b {blob}, i BIGINT, day DATE, f DOUBLE PRECISION, huge {decimal})")
    row = {"d": "12345678901234567890.0123456789", "t": "2027-03-28T01:02:03.123456Z", "b": {"base64": "AP8nXA=="}}
    row |= {"i": 2**63 - 1, "day": "2027-02-28", "f": 0.1 + 0.2, "huge": 10**25 + 1}
    db("INSERT INTO T VALUES (:d, :t, :b, :i, :day, :f, :huge)", params=row)
    later = row | {"t": "2027-03-28T03:02:03.123456+02:00"} if db.kind != "sqlite" else row
    [found] = db("SELECT * FROM T WHERE d = :d AND t = :t AND i = :i AND b = :b", params=later)["rows"]
    assert found == row | {"huge": f"{10**25 + 1}{'' if db.kind == 'sqlite' else '.0000000000'}"}
    assert db("SELECT CAST(:t AS CHAR(40)) AS t", params=row)["rows"][0]["t"].strip() == row["t"]


@only("sqlite")
def test_a_comment_that_sqlite_lets_run_to_the_end_holds_no_parameter(db):
    assert db("SELECT 1 AS n /* :x; and so on")["rows"] == [{"n": 1}]


@only("postgresql")
def test_the_syntax_and_types_of_postgresql(db):
    cases = {
        ":n::text": "200",
        ":n * :n": 40000,
        ":price * 3": "59.97",
        "$a$ :x ' $a$ || E'\\' :y' /* /* :z */ :z */": " :x ' ' :y",
        "(ARRAY[1, 2, 3])[2:3]": [2, 3],
        "'b' = ANY(:tags)": True,
        ":tags::text[]": ['a"', "b", None],
        ":tags::jsonb": ['a"', "b", None],
        "'[0.5, 0.12345678901234567890123]'::jsonb": [0.5, "0.12345678901234567890123"],
        "ARRAY[1.10, 'NaN']": ["1.10", "NaN"],
        "'infinity'::timestamptz": "infinity",
        "'2027-01-02 03:04'::timestamp": "2027-01-02T03:04:00",
        "'1 month'::interval": "1 mon",
        "'NaN'::float": "NaN",
        "int4range(1, 3)": "[1,3)",
    }
    params = {"n": 200, "price": 19.99, "tags": ['a"', "b", None]}
    assert {sql: db(f"SELECT {sql} AS v", params=params)["rows"][0]["v"] for sql in cases} == cases
    assert db("WITH x AS (INSERT INTO T VALUES (1) RETURNING n) INSERT INTO T SELECT n + 1 FROM x")["count"] == 1
    assert db.failure("SELECT :a::text", params={"a": "\0"}).code == "sql_data"


@only("mysql")
def test_no_result_of_a_procedure_is_lost(db):
    db("CREATE PROCEDURE one() BEGIN SELECT 1 AS a; END")
    db("CREATE PROCEDURE two() BEGIN SELECT 1 AS a; SELECT 2 AS b; END")
    assert db.failure("CALL two()").code == "sql_failed"
    assert db("CALL one()") == {"rows": [{"a": 1}], "count": 1}


def test_a_refused_statement_is_final_and_undoes_the_step(db):
    for code, statement in [
        ("sql_constraint", {"query": ADD, "each": [{"n": 2}, {"n": 1}]}),
        ("sql_syntax", {"query": "SELEC 1"}),
        ("sql_syntax", {"query": "SELECT n FROM nowhere"}),
        ("sql_syntax", {"query": "SELECT 1 AS a, 2 AS a"}),
        ("invalid_value", {"query": ADD, "each": [{"n": 2}, {"m": 3}]}),
        ("invalid_value", {"query": ADD, "each": [2]}),
        ("invalid_value", {"query": ADD, "params": {"n": {"base64": "?"}}}),
        ("too_many_rows", {"query": ENDLESS[db.kind]}),
        ("too_many_rows", {"query": "SELECT :a AS a", "params": {"a": "x" * 2**20}, "each": [{}] * 5}),
        *[("sql_data", {"query": ADD, "params": {"n": "many"}})] * (db.kind != "sqlite"),
    ]:
        failure = db.failure(statements=[{"query": ADD, "params": {"n": 1}}, statement], max_rows=50)
        assert (failure.code, type(failure), db.numbers()) == (code, StepError, []), failure


def test_a_timeout_ends_the_statement_and_frees_its_locks(db):
    slow = f"SELECT sum(n) FROM ({ENDLESS[db.kind]}) s"
    assert db.failure(statements=[{"query": ADD, "params": {"n": 1}}, {"query": slow}], timeout=0.3).code == "timeout"
    db(ADD, params={"n": 1})
    assert db.numbers() == [1]


@only("postgresql", "mysql")
def test_a_deadlock_may_be_tried_again(db, request):
    db(ADD, each=[{"n": 1}, {"n": 2}])
    server, touch = request.getfixturevalue(db.kind), f"UPDATE {db.table} SET note = 'x' WHERE n = "
    waiting = {
        "postgresql": "SELECT 1 FROM pg_locks WHERE NOT granted",
        "mysql": f"SELECT 1 FROM information_schema.processlist WHERE info = '{touch.replace(chr(39), 2 * chr(39))}2'",
    }[db.kind]
    with closing(server.connect()) as other, closing(other.cursor()) as cursor:
        cursor.execute("BEGIN")
        cursor.execute(f"INSERT INTO {db.table} (n) VALUES (3), (4), (5)")  # MySQL spares the larger transaction
        cursor.execute("SET deadlock_timeout = '1min'" if db.kind == "postgresql" else "DO 0")
        cursor.execute(f"{touch}2")

        async def collide():
            step = asyncio.create_task(db.attempt(touch + ":n", each=[{"n": 1}, {"n": 2}]))
            await asyncio.to_thread(until, lambda: server.query(waiting))
            await asyncio.to_thread(cursor.execute, f"{touch}1")
            await step

        with pytest.raises(TransientError) as caught:
            db.runner.run(collide())
    assert caught.value.code == "sql_conflict"


def test_once_writes_once_for_attempts_at_the_same_time(db):
    db("DROP TABLE IF EXISTS fuseway_once")
    add = "INSERT INTO T (n) VALUES (:n) RETURNING n"
    assert db.failure(add, each=[{"n": 1}, {"n": 1}], once=True, key="a").code == "sql_constraint"
    assert db.numbers() == [] and db("SELECT id FROM fuseway_once")["count"] == 0
    db("DROP TABLE fuseway_once")
    db.configure(egress={"allow": ["127.0.0.1"]})  # a new pool, whose attempts race to create the table

    async def together():
        return await asyncio.gather(*(db.attempt(add, params={"n": n}, once=True, key="a") for n in range(8)))

    outputs = db.runner.run(together())
    [n] = db.numbers()
    assert outputs == [{"rows": [{"n": n}], "count": 1}] * 8
    db("INSERT INTO fuseway_once (id, expires_at) VALUES ('old', 1000)")
    db.configure()
    db(add, params={"n": 9}, once=True, key="b")
    assert db("SELECT id FROM fuseway_once ORDER BY id")["rows"] == [{"id": "a"}, {"id": "b"}]


@only("postgresql", "mysql")
def test_reaching_a_server(db, request, tmp_path):
    server = request.getfixturevalue(db.kind)
    me = "SELECT pg_backend_pid() AS id" if db.kind == "postgresql" else "SELECT connection_id() AS id"
    [first] = db(me)["rows"]
    assert db(me)["rows"] == [first]
    server.query(("SELECT pg_terminate_backend(%d, 30000)" if db.kind == "postgresql" else "KILL %d") % first["id"])
    assert db(me)["rows"] != [first]

    databases.certify(tmp_path)
    trusted = str(server.folder / "ca.pem")
    shutil.copy(server.folder / "server.pem", tmp_path / "known.pem")
    db.configure(ca_file=trusted, cert_file=trusted, key_file="known.pem")
    db(execute=lambda _, call: probe("db", call))
    for code, words, settings in [
        ("connection_failed", "shop", {"url": db.url.replace("shop:", "shop:wrong")}),
        ("connection_failed", "certificate", {"ca_file": "ca.pem"}),
        ("connection_failed", "certificate", {"url": f"{db.url}?sslmode=verify-full"}),
        ("connection_failed", "localhost", {"ca_file": trusted, "url": db.url.replace("127.0.0.1", "localhost")}),
        ("connection_failed", "", {"ca_file": trusted, "cert_file": "server.pem"}),
        ("connection_failed", "none.pem", {"ca_file": "none.pem"}),
        ("egress_denied", "127.0.0.1", {"egress": {"allow": ["127.0.0.1:1"]}}),
        ("invalid_value", "sslmode", {"ca_file": trusted, "url": f"{db.url}?sslmode=disable"}),
        ("invalid_value", "unknown option", {"url": f"{db.url}?host=127.0.0.1"}),
        ("invalid_value", "%40", {"url": db.url.replace("%40", "@")}),
        ("invalid_value", "must name a file", {"url": "sqlite://shop.db"}),
    ]:
        db.configure(**settings)
        failure = db.failure(execute=lambda _, call: probe("db", call))
        assert failure.code == code and words in str(failure) and "wrong" not in str(failure), failure


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"query": "SELECT {{ input }}"}, "write :name"),
        ({"statements": ["SELECT '{{ input }}'"]}, "write :name"),
        ({}, "either"),
        ({"statements": ["SELECT 1"], "params": {"a": 1}}, "belong inside"),
        ({"query": "SELECT :a", "params": {"b": 1}}, "has no 'a'"),
        ({"query": "CREATE TABLE t (n INT); SELECT 2"}, "one statement"),
        ({"statements": ["SELECT 1", "commit"]}, "leave out COMMIT"),
        ({"query": "TRUNCATE t", "once": True}, "MySQL commits"),
        ({"query": "SELECT 1", "connection": "web"}, "is for http"),
    ],
)
def test_a_mistake_is_refused_at_deploy(options, words):
    settings = load_settings("connections: {db: 'mysql://127.0.0.1/shop', web: 'http://127.0.0.1'}")
    try:
        [step] = load_flow(json.dumps({"steps": [{"sql": {"connection": "db"} | options}]}), "flow").steps
    except InvalidDocument as error:
        assert words in str(error)
    else:
        assert words in " ".join(step.check(settings))


def test_a_flow_test_scripts_the_step_and_reaches_no_database(daemon):
    daemon.write("fuseway", "connections: {db: 'sqlite:///shop.db'}")
    daemon.write(
        "count", "steps: [{id: q, sql: {connection: db, query: SELECT 1 AS n}}, return: '{{ steps.q.rows[0].n }}']"
    )
    daemon.write(
        "count.test.yaml",
        """
        tests:
          - name: scripted
            replies: [{step: q, result: {rows: [{n: 7}], count: 1}}]
            expect: {output: 7}
          - name: real
            replies: [{step: q, real: true}]
            expect: {output: 1}
        """,
    )
    said = daemon.cli("test", daemon.folder, expect=1).stdout
    assert "ok    scripted" in said and "give this step a result" in said
    assert not list(daemon.root.rglob("shop.db"))


def test_once_outlasts_a_kill_just_after_the_commit_and_an_outage(daemon, postgresql):
    postgresql.query("CREATE TABLE paid (id SERIAL, n INT)")
    daemon.env["FUSEWAY_SECRET_PG"] = databases.PASSWORD
    daemon.start(
        fuseway=f"connections: {{db: 'postgresql://shop:{{{{ secrets.PG }}}}@127.0.0.1:{postgresql.port}/shop'}}",
        pay="""
        on: webhook
        on_outage: wait
        limits: {breaker_failures: 1, breaker_pause: 1h}
        steps:
          - id: add
            sql:
              connection: db
              query: INSERT INTO paid (n) VALUES (:n) RETURNING id
              params: {n: "{{ input }}"}
              once: true
          - return: "{{ steps.add.rows[0].id }}"
        """,
    )
    # The commit waits for a lock, so that the host is sure to die before it hears of it.
    postgresql.query(
        "CREATE FUNCTION held() RETURNS trigger LANGUAGE plpgsql"
        " AS 'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NULL; END';"
        "CREATE CONSTRAINT TRIGGER held AFTER INSERT ON paid INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION held()"
    )
    with postgresql.connect() as holder:
        holder.execute("SELECT pg_advisory_lock(1)")
        first = daemon.hook("pay", 1)
        until(lambda: postgresql.query("SELECT 1 FROM pg_locks WHERE NOT granted"), "the commit")
        daemon.kill()
    until(lambda: postgresql.query("SELECT n FROM paid"), "the row")
    assert daemon.start().wait(first, "completed")["output"] == 1

    postgresql.stop()
    try:
        second = daemon.hook("pay", 2)
        until(lambda: daemon.get("/api/flows/pay")["undelivered"]["waiting_for_server"], "the run to wait")
    finally:
        postgresql.start()
    daemon.post("/api/flows/pay/resume")
    assert daemon.wait(second, "completed")["output"] == 2
    assert postgresql.query("SELECT id, n FROM paid ORDER BY id") == [(1, 1), (2, 2)]
    assert databases.PASSWORD not in daemon.log
