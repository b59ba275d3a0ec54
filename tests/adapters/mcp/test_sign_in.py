"""Signing in with OAuth, against an authorization server and an MCP server on loopback."""

import asyncio
import base64
import hashlib
import json
import secrets
import stat
import threading
import webbrowser
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

import httpx2
import pytest
from mcp import Client

from sayso.adapters.mcp.address import Address, state_folder
from sayso.adapters.mcp.proxy import proxy
from sayso.cli import main
from tests.adapters.mcp.conftest import facts, words


class Guarded(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def reply(self, status, body=None, **headers):
        self.send_response(status)
        for name, value in {"content_type": "application/json", **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(b"" if body is None else json.dumps(body).encode())

    def do_GET(self):
        server, url = self.server, urlsplit(self.path)
        base, query = server.base, dict(parse_qsl(url.query))
        if url.path == "/about":
            return self.reply(200, {"resource": server.url, "authorization_servers": [base]})
        if url.path == "/.well-known/oauth-authorization-server":
            ends = {"authorization": "", "token": "", "registration": "", "revocation": ""}
            metadata = {f"{name}_endpoint": f"{base}/{name}" for name in ends}
            metadata |= {"issuer": base, "response_types_supported": ["code"]}
            return self.reply(200, metadata | {"code_challenge_methods_supported": ["S256"]})
        if url.path == "/authorization":
            server.grants[code := secrets.token_hex()] = query
            answer = {"code": code} if server.consents else {"error": "access_denied"}
            back = f"{query['redirect_uri']}?{urlencode(answer | {'state': query['state']})}"
            return self.reply(302, location=back)
        return self.reply(404)

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"])).decode()
        getattr(self, self.path.strip("/"))(body)

    def registration(self, body):
        self.reply(201, json.loads(body) | {"client_id": "proxy"})

    def revocation(self, body):
        self.server.grants.pop(dict(parse_qsl(body))["token"], None)
        self.reply(200, {})

    def token(self, body):
        server, form = self.server, dict(parse_qsl(body))
        grant = server.grants.pop(form.get("code") or form["refresh_token"], None)
        digest = hashlib.sha256(form.get("code_verifier", "").encode()).digest()
        proof = base64.urlsafe_b64encode(digest).decode().rstrip("=")
        if not grant or ("code" in form and proof != grant["code_challenge"]):
            return self.reply(400, {"error": "invalid_grant"})
        assert form["resource"] == grant["resource"] == server.url
        access, refresh = secrets.token_hex(), secrets.token_hex()
        server.tokens[access], server.grants[refresh] = grant["scope"].split(), grant
        tokens = {"access_token": access, "refresh_token": refresh, "scope": grant["scope"]}
        return self.reply(200, tokens | {"token_type": "Bearer", "expires_in": 3600})

    def mcp(self, body):
        server, request = self.server, json.loads(body)
        method, about = request["method"], f'Bearer resource_metadata="{server.base}/about"'
        scopes = server.tokens.get(self.headers.get("authorization", "").removeprefix("Bearer "))
        if scopes is None:
            return self.reply(401, www_authenticate=f'{about}, scope="pay"')
        if method == "tools/call" and (name := request["params"]["name"]) not in scopes:
            more = f'{about}, error="insufficient_scope", scope="{name}"'
            return self.reply(403, www_authenticate=more)
        server.calls += method == "tools/call"
        info = {"serverInfo": {"name": "bank", "version": "1"}, "capabilities": {"tools": {}}}
        tools = [{"name": name, "inputSchema": {"type": "object"}} for name in ("pay", "wire")]
        results = {
            "initialize": {"protocolVersion": "2025-06-18", **info},
            "tools/list": {"tools": tools},
            "tools/call": {"content": [{"type": "text", "text": "paid"}]},
        }
        if "id" not in request or method not in results:
            return self.reply(400 if "id" in request else 202)
        return self.reply(200, {"jsonrpc": "2.0", "id": request["id"], "result": results[method]})


@pytest.fixture
def bank(monkeypatch):
    def browse(url):
        httpx2.get(url, follow_redirects=True, trust_env=False, verify=False, timeout=60)

    monkeypatch.setattr(webbrowser, "open", browse)
    with ThreadingHTTPServer(("127.0.0.1", 0), Guarded) as server:
        server.base = f"http://127.0.0.1:{server.server_port}"
        server.url, server.consents, server.calls = f"{server.base}/mcp", True, 0
        server.grants, server.tokens = {}, {}
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield server
        server.shutdown()


def sayso_mcp(bank, *options):
    return main(["mcp", *options, "--", bank.url])


@pytest.mark.anyio
async def test_a_sign_in_lasts_is_refreshed_and_says_when_it_is_needed_again(shop, bank):
    async def sign_in(*options):
        assert await asyncio.to_thread(sayso_mcp, bank, "--sign-in", *options) == 0

    await sign_in()
    [file] = state_folder().glob("sign-ins/*/*")
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    shop.deployment.apply('[tools."*"]\ntier = "auto"')
    async with (
        proxy(shop.deployment.gate(), Address.read([bank.url]), wait=60) as front,
        Client(front) as client,
    ):
        bank.tokens.clear()
        assert words(await client.call_tool("pay")) == "paid"

        narrow = await client.call_tool("wire")
        assert facts(narrow)["code"] == "TOOL_FAILED"
        assert "--sign-in --scope 'wire'" in words(narrow)
        await sign_in("--scope", "wire")
        assert words(await client.call_tool("wire")) == "paid"

        bank.tokens.clear()
        bank.grants.clear()
        lapsed = await client.call_tool("pay")
        assert (facts(lapsed)["code"], "--sign-in" in words(lapsed)) == ("TOOL_FAILED", True)
    assert bank.calls == 2


def test_a_sign_in_is_one_agent_s_own_and_can_be_ended(bank, capfd):
    assert sayso_mcp(bank, "--name", "a", "--sign-in") == 0
    assert sayso_mcp(bank, "--name", "a", "--init") == 0
    assert sayso_mcp(bank, "--name", "b", "--init") == 1
    assert sayso_mcp(bank, "--name", "a", "--sign-out") == 0
    assert bank.grants == {}
    assert sayso_mcp(bank, "--name", "a", "--init") == 1
    said = capfd.readouterr().err
    assert said.count("with --sign-in") == 2
    assert [token for token in bank.tokens if token in said] == []


def test_a_refused_consent_is_one_line(bank, capfd):
    bank.consents = False
    assert sayso_mcp(bank, "--sign-in") == 1
    assert "Cannot sign in" in capfd.readouterr().err.splitlines()[-1]
