"""`--tenant`, and the commands as a tenant's reviewer."""


def test_a_tenant_s_reviewer_has_only_that_tenant_on_the_command_line(shop, sayso):
    ours, theirs = (shop.refund(run=shop.gate.run("ticket", tenant=t)) for t in ("acme", "globex"))
    assert sayso("user", "add", "ann", "--tenant", "acme").output
    assert "ann (acme)" in sayso("user", "list").output
    token = sayso("token", "create", "--agent", "support", "--tenant", "acme", "--json").json
    assert token["credential"]["tenant"] == "acme"
    ann = shop.acting("ann")
    assert [action["id"] for action in sayso("list", "--json", *ann).json] == [ours.id]
    assert "There is no action" in sayso("approve", theirs.id, *ann).complaint
    assert "Tenant" in sayso("show", ours.id, *ann).output
    assert "Paused everything for the tenant acme" in sayso("pause", *ann).output
    assert "Nothing is paused" in sayso("unpause", *ann).output
    assert sayso("timeline", "ticket", *ann).output


def test_staff_say_whose_run_they_mean(shop, sayso):
    ours, theirs = (shop.refund(run=shop.gate.run("ticket", tenant=t)) for t in ("acme", "globex"))
    assert "--tenant" in sayso("cancel", "--run", "ticket").complaint
    assert sayso("cancel", "--run", "ticket", "--tenant", "acme").output
    assert [shop.action(one.id).status for one in (ours, theirs)] == ["cancelled", "pending"]
