"""Long polls and event streams."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection

from sayso.core.accounts import id_in
from sayso.requests.tokens import RevokeToken
from tests.shop import eventually


def listeners(server):
    return len(server.app.state.site.streams.bells)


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
        eventually(lambda: listeners(server))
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
        eventually(lambda: listeners(server))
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
        eventually(lambda: listeners(server) == 151)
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
    eventually(lambda: listeners(server) == 0)


def test_a_reader_that_hangs_up_is_forgotten(served, server):
    with stream(server.api("agent", "support")):
        assert listeners(server) == 1
    eventually(lambda: not (listeners(server) or served.store.watchers))


def test_all_waiters_of_a_process_share_one_stream(shop, server):
    asked = [shop.refund(amount) for amount in range(1, 9)]
    with ThreadPoolExecutor(8) as pool:
        waits = [pool.submit(shop.resume, outcome, 100) for outcome in asked]
        eventually(lambda: listeners(server))
        for outcome in asked:
            assert listeners(server) == 1
            shop.reviewer.approve(outcome.id)
        assert {wait.result().status for wait in waits} == {"succeeded"}
