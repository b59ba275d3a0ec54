"""Long polls and event streams."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection

from sayso.core.accounts import id_in
from sayso.requests.tokens import RevokeToken
from tests.helpers import eventually


@contextmanager
def stream(client, path="/api/v1/events"):
    with client.stream("GET", path) as reply:
        events = (json.loads(line[5:]) for line in reply.iter_lines() if line.startswith("data:"))
        assert next(events) == {}
        yield events


def test_a_long_poll_ends_with_the_decision_and_what_to_tell_the_model(shop, server):
    id, agent = shop.refund().id, server.api("agent", "support")
    waiting = agent.get(f"/api/v1/actions/{id}/wait?timeout=0.01").json()
    assert (waiting["status"], waiting["settled"], waiting["result"]) == ("pending", False, None)
    with ThreadPoolExecutor() as pool:
        poll = pool.submit(agent.get, f"/api/v1/actions/{id}/wait?timeout=300")
        eventually(lambda: server.listeners)
        shop.reviewer.reject(id, "Outside the return window.")
        action = poll.result().json()
    assert (action["status"], action["stop"]) == ("rejected", False)
    assert "Outside the return window." in action["message"]


def test_a_long_poll_notices_a_deadline_with_no_duties_running(shop, server):
    asked = shop.refund()
    shop.clock.advance(asked.action.deadline - shop.clock() - 0.05)
    with ThreadPoolExecutor() as pool:
        path = f"/api/v1/actions/{asked.id}/wait?timeout=300"
        poll = pool.submit(server.api("agent", "support").get, path)
        eventually(lambda: server.listeners)
        shop.clock.advance(1)
        assert poll.result().json()["status"] == "expired"


def test_waiters_hold_no_thread_and_do_not_delay_a_stop(shop, server):
    path = f"/api/v1/actions/{shop.refund().id}/wait?timeout=300"
    headers = {"authorization": f"Bearer {server.token('agent', 'support')}"}
    with ExitStack() as stack:
        polls = [HTTPConnection("127.0.0.1", server.port, timeout=60) for _ in range(150)]
        before = threading.active_count()
        for poll in polls:
            stack.enter_context(closing(poll)).request("GET", path, headers=headers)
        events = stack.enter_context(stream(server.api("admin", "ops")))
        eventually(lambda: server.listeners == 151)
        assert threading.active_count() - before < 40
        assert shop.call("email", {"text": "meanwhile"}).status == "succeeded"
        server.close(wait=True)
        assert {json.load(poll.getresponse())["status"] for poll in polls} == {"pending"}
        assert all(event.get("status") != "pending" for event in events)


def test_a_stream_names_only_what_its_holder_may_see(shop, served, server):
    served.apply('[tools.delete]\nqueue = "files"\n[queues.files]\nowner = "ops"')
    other = served.gate("files")
    other.tool(name="delete")(lambda: None)
    agent, person = server.api("agent", "files"), server.browser("reviewer", "ops", ("files",))
    own = [{}]
    with stream(agent) as for_agent, stream(person, "/live") as for_person:
        shop.refund()
        for _ in range(2):
            own.append({"id": other.run().call("delete", {}, wait=0).id, "status": "pending"})
            for events in (for_agent, for_person):
                assert all(event in own for event in iter(events.__next__, own[-1]))


def test_revoking_a_token_ends_its_stream(served, server):
    agent = server.api("agent", "support")
    with stream(agent) as events:
        served.admin.ask(RevokeToken(id_in(agent.headers["authorization"].split()[1])))
        assert not any(events)
    eventually(lambda: server.listeners == 0)


def test_a_reader_that_hangs_up_is_forgotten(served, server):
    with stream(server.api("agent", "support")):
        assert server.listeners == 1
    eventually(lambda: not (server.listeners or served.store.watchers))
