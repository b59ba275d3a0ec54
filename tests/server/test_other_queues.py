"""A reviewer learns nothing of the actions in another queue."""

from sayso.requests.policies import ApplyPolicy

POLICY = '[tools."hr_*"]\nqueue = "hr"\n[queues.hr]\nowner = "hr-lead"\n'


def test_no_route_shows_a_look_up_or_a_call_of_another_queue_in_the_same_run(shop, served, server):
    served.admin.ask(ApplyPolicy(POLICY))
    shop.gate.tool(lambda name: "classified", name="hr_salary", read_only=True)
    shop.gate.tool(lambda name: None, name="hr_dismiss")
    run = shop.gate.run("ticket-1")
    hidden = [
        run.call(tool, {"name": "classified"}, wait=0) for tool in ("hr_salary", "hr_dismiss")
    ]
    mine = shop.refund(run=run).id
    paths = ["/", "/history?q=hr_", "/stats", f"/actions/{mine}", "/run?agent=support&id=ticket-1"]
    paths += [f"/?done={one.id}" for one in hidden] + [f"/updates?card={hidden[1].id}"]
    calls = ["/actions", f"/actions/{mine}/card", "/stats", "/advice", "/queues"]

    def shown_to(role, name):
        browser, api = server.browser(role, name), server.api(role, name)
        replies = [*map(browser.get, paths), *(api.get(f"/api/v1{path}") for path in calls)]
        assert all(reply.is_success for reply in replies)
        return "".join(reply.text for reply in replies)

    theirs, everything = shown_to("reviewer", "billing"), shown_to("auditor", "audit")
    for secret in ("classified", "hr_salary", "hr_dismiss"):
        assert secret in everything
        assert secret not in theirs
