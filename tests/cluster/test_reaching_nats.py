import shutil
import subprocess
from contextlib import closing

from support.fleet import Fleet
from support.nats_servers import NatsServers
from support.programs import program
from support.waiting import until


def test_a_wrong_password_is_named_and_a_cluster_that_lost_its_data_is_filled_again_from_a_store(tmp_path, partner):
    account = "authorization {user: plant, password: hunter22}"
    with closing(NatsServers(tmp_path / "nats", 1, account)) as nats, closing(Fleet(tmp_path, "", nats)) as fleet:
        (tmp_path / "password").write_text("wrong")
        signing_in = {"credentials": {"user": "plant", "password": "{{ secrets.NATS }}"}}
        fleet.env["FUSEWAY_SECRET_NATS_FILE"] = f"{tmp_path}/password"
        a = fleet.add("a", cluster=signing_in, one="steps: [return: 1]")
        assert "Authorization Violation" in a.get("/api/hosts")["cluster"]["error"]
        (tmp_path / "password").write_text("hunter22")
        until(lambda: a.get("/api/hosts")["cluster"]["in_touch"], "the new password to be tried")
        a.api("PUT", "/api/credit", json={"balance": 10})
        a.wait(a.trigger("one"), "completed")
        until(lambda: a.get("/api/usage")["balance"] == 9, "the balance")

        nats.kill(0)
        shutil.rmtree(tmp_path / "nats")
        nats.start(0)
        b = fleet.add("b", cluster=signing_in)
        until(lambda: b.items("/api/flows") and b.get("/api/usage")["balance"] == 9, "the flow and the balance")
        b.wait(b.trigger("one"), "completed")
        until(lambda: b.get("/api/usage")["balance"] == 8, "the balance")
        assert "hunter22" not in a.log


STRICT = """
    max_payload: 16KB
    no_auth_user: plant
    accounts {plant {users: [{user: plant}], jetstream {max_file: 200MB, max_mem: 0, max_bytes_required: true}}}
"""


def alerts(host, kind):
    return host.items("/api/alerts", kind=kind)


def test_two_strict_servers_carry_large_messages_and_a_failing_link_and_a_lost_store_are_told(tmp_path):
    files = {
        "sender": "steps: [emit: {event: large, data: \"{{ 'x' * 200000 }}\"}]",
        "keeper": "{host: b, on: {event: large}, steps: [memory: {add: n, value: 1}, return: '{{ input }}']}",
        "parks": f"{{description: {'long ' * 5000}, steps: [wait: 1h]}}",
    }
    with closing(NatsServers(tmp_path / "nats", 2, STRICT)) as nats, closing(Fleet(tmp_path, "", nats)) as fleet:
        a, b = fleet.add("a", **files), fleet.add("b")
        fleet.together()
        streams = [info.config for info in nats.manage(lambda js: js.streams_info())]
        assert {config.num_replicas for config in streams} == {2} and all(config.max_bytes > 0 for config in streams)

        nats.edit_stream("OBJ_fuseway-large-default", max_msg_size=100)
        a.trigger("sender")
        assert "keeps failing to send" in (alert := until(lambda: alerts(a, "link_failing"), "the alert")[0])["message"]
        assert "message size exceeds maximum" in alert["message"]
        nats.edit_stream("OBJ_fuseway-large-default", max_msg_size=-1)
        until(lambda: alerts(a, "link_failing")[0]["resolved_at"], "the alert to end")
        run = until(lambda: b.items("/api/runs", flow="keeper", status="completed"), "the large message")[0]
        assert a.run(run["id"])["output"] == "x" * 200000

        b.wait(b.trigger("parks"), "waiting")
        assert b.terminate() == 0 and not alerts(a, "host_replaced")
        shutil.rmtree(tmp_path / "b")
        (alert,) = alerts(fleet.add("b"), "host_replaced")
        assert alert["severity"] == "critical"
        assert "1 unfinished run; the memory and timers of keeper, which start empty" in alert["message"]


def test_tls_checks_the_server_and_shows_it_a_client_certificate(tmp_path):
    for name in ("server", "client"):
        request = f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name}"
        request += f" -addext subjectAltName=IP:127.0.0.1 -keyout {name}.key -out {name}.pem"
        subprocess.run([program("openssl", "openssl"), *request.split()], cwd=tmp_path, check=True, capture_output=True)
    server, client = tmp_path / "server", tmp_path / "client"
    tls = f'tls {{cert_file: "{server}.pem", key_file: "{server}.key", ca_file: "{client}.pem", verify: true}}'
    with closing(NatsServers(tmp_path / "nats", 1, tls)) as nats, closing(Fleet(tmp_path, "", nats)) as fleet:
        trusted = shutil.copy(f"{client}.pem", tmp_path / "trusted.pem")
        files = {"ca_file": str(trusted), "cert_file": f"{client}.pem", "key_file": f"{client}.key"}
        a = fleet.add("a", cluster={"nats": nats.urls[0].replace("nats:", "tls:"), **files})
        assert "CERTIFICATE_VERIFY_FAILED" in until(lambda: alerts(a, "host_unreachable"), "the alert")[0]["message"]
        shutil.copy(f"{server}.pem", trusted)
        until(lambda: a.get("/api/hosts")["cluster"]["in_touch"], "the right authority to be tried")
        b = fleet.add("b", cluster={"ca_file": str(trusted)})
        assert "set cluster.cert_file" in b.get("/api/hosts")["cluster"]["error"]
