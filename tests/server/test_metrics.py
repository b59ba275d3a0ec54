"""`/metrics` and `/healthz`."""

from sayso.core.errors import StoreUnavailable


def test_metrics_count_requests_and_name_queues_only_to_an_auditor(shop, server):
    id = shop.refund().id
    shop.reviewer.get(id)
    public = server.client().get("/metrics").text
    assert 'sayso_http_requests_total{route="GET /api/v1/actions/{id}",status="200"} 1.0' in public
    assert "sayso_waiting_actions 1.0" in public
    assert "queue=" not in public
    named = server.api("auditor", "audit").get("/metrics").text
    assert 'sayso_queue_waiting_actions{queue="default"} 1.0' in named
    assert server.api("agent", "support").get("/metrics").status_code == 403


def test_a_store_that_is_away_shows_everywhere_as_503(server, monkeypatch):
    def away(*arguments):
        raise StoreUnavailable("The database did not answer.")

    agent, browser = server.api("agent", "support"), server.browser("admin", "ops")
    assert agent.get("/healthz").json() == {"status": "ok"}
    for method in ("fetch", "scan"):
        monkeypatch.setattr(server.service.store, method, away)
    assert [browser.get(path).status_code for path in ("/healthz", "/")] == [503, 503]
    assert agent.get("/api/v1/me").json()["code"] == "STORE_UNAVAILABLE"
    assert "sayso_store_up 0.0" in browser.get("/metrics").text
