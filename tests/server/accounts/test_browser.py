"""The account pages in Chromium."""

from tests.browser import violations


def test_a_scanner_that_runs_scripts_uses_no_link_up(chromium, server):
    link = server.link("reviewer", "lead")
    with chromium.new_context() as scanner:
        scanner.new_page().goto(link, wait_until="networkidle")
        assert scanner.cookies() == []
    assert server.client().post(link).status_code == 303


def test_an_admin_invites_a_reviewer_and_manages_a_token_without_javascript(chromium, server):
    name = "<b>billing</b>"
    with chromium.new_context(java_script_enabled=False) as context:
        page = context.new_page()

        def press(button):
            page.get_by_role("button", name=button).click()

        page.goto(server.link("admin", "ops"))
        press("Sign in")
        page.get_by_role("link", name="Tokens").click()
        page.get_by_label("Agent, app or person").fill("support")
        press("Create token")
        token = page.locator(".secret").inner_text()
        agent = server.client(headers={"authorization": f"Bearer {token}"})
        assert agent.get("/api/v1/me").json()["name"] == "support"
        press(f"Revoke {token.split('_')[1]}")
        press("Revoke for good")
        page.get_by_role("link", name="People").click()
        assert agent.get("/api/v1/me").status_code == 401

        page.get_by_label("Name, as in").fill(name)
        page.get_by_label("Other queues").fill("payments, refunds")
        press("Invite")
        invitation = page.locator(".secret").inner_text()
        press("Sign out")
        page.wait_for_url("**/sign-in")
        page.goto(invitation)
        page.get_by_label("Password").fill("correct horse battery")
        press("Sign in")
        press("Sign out")
        page.wait_for_url("**/sign-in")
        page.goto(f"{server.url}/account")
        page.get_by_label("Name").fill(name)
        page.get_by_label("Password").fill("correct horse battery")
        press("Sign in")
        page.get_by_text(f"{name} · Reviewer of payments, refunds").wait_for()


def test_axe_finds_nothing_and_nothing_overflows_a_phone(chromium, server):
    server.token("reviewer", "a-long-name-" * 8, ("payments",))
    welcome = server.link("reviewer", "lead").removeprefix(server.url)
    with chromium.new_context(viewport={"width": 360, "height": 800}) as context:
        context.add_cookies([server.cookie("admin", "ops")])
        page = context.new_page()
        signed_in = ("/account", "/people", "/people/person?name=lead", "/tokens")
        for path in ("/sign-in", welcome, "/nothing", *signed_in):
            page.goto(server.url + path)
            assert violations(page) == [], path
            assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
