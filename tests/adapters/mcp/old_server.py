"""A shop that speaks an old revision, without the SDK so that it starts at once.

Its folder holds the ledger of its effects, and files with which a test steers it.
"""

import json
import os
import queue
import sys
import threading
import time
from pathlib import Path

folder = Path(sys.argv[1])
writing = threading.Lock()
client, answers = {}, {}


def send(**message):
    with writing:
        print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def ask(method, params=None):
    """Send a request to the client, and return its whole reply."""
    answer = queue.Queue()
    answers[id(answer)] = answer
    send(id=id(answer), method=method, params=params or {})
    return {name: part for name, part in answer.get().items() if name in ("result", "error")}


def tool(name, properties=None, **more):
    return {"name": name, "inputSchema": {"type": "object", "properties": properties or {}}, **more}


def tools():
    amount = {"amount": {"type": "number"}}
    listed = [
        tool("balance", annotations={"readOnlyHint": True}),
        tool("refund", amount, annotations={"destructiveHint": False}),
        tool("delete", annotations={"destructiveHint": True}),
        tool("invoice", amount, outputSchema={"type": "object", "required": ["paid"]}),
        *map(tool, ["slow", "crash", "decline", "announce", "environment"]),
    ]
    changes = folder / "tools.json"
    listed += json.loads(changes.read_text()) if changes.exists() else []
    return list({str(item.get("name")): item for item in listed}.values())


def call(name, arguments, token):
    if name == "environment":
        return {"content": [{"type": "text", "text": json.dumps(dict(os.environ))}]}
    if name != "balance":
        with open(folder / "ledger", "a") as ledger:
            ledger.write(json.dumps([name, arguments]) + "\n")
    if name == "crash":
        os._exit(1)
    if name == "ask":
        for level in ("debug", "error"):
            send(method="notifications/message", params={"level": level, "data": level})
        told = client | {"reply": ask(**arguments) if arguments else None}
        return {"content": [{"type": "text", "text": json.dumps(told)}]}
    if name == "announce":
        send(method="notifications/tools/list_changed")
    step = 0
    while name == "slow" and step < 4000 and not (folder / "go").exists():
        step += 1
        send(method="notifications/progress", params={"progressToken": token, "progress": step})
        time.sleep(0.02)
    replies = folder / "replies.json"
    if replies.exists() and (reply := json.loads(replies.read_text()).get(name)):
        return reply
    result = {"content": [{"type": "text", "text": f"{name} done"}], "isError": name == "decline"}
    if name == "invoice":
        result["structuredContent"] = {"paid": arguments["amount"]}
    return result


def answer(id, method, params):
    if (folder / "broken").exists():
        os._exit(1)
    if method == "initialize":
        client["capabilities"] = params["capabilities"]
        result = {
            "protocolVersion": "2025-06-18" if (folder / "can_elicit").exists() else "2025-03-26",
            "capabilities": {"tools": {"listChanged": True}, "logging": {}},
            "serverInfo": {"name": "shop", "version": "1"},
        }
    elif method == "tools/list":
        rest, pages = params.get("cursor"), folder / "pages.json"
        if pages.exists():
            return send(id=id, **json.loads(pages.read_text())[repr(rest)])
        result = {"tools": tools()[3:]} if rest else {"tools": tools()[:3], "nextCursor": "rest"}
    elif method == "logging/setLevel":
        client["level"], result = params["level"], {}
    elif method == "tools/call":
        result = call(
            params["name"], params["arguments"], params.get("_meta", {}).get("progressToken")
        )
        if "error" in result:
            return send(id=id, **result)
    else:
        return send(id=id, error={"code": -32601, "message": "Method not found"})
    return send(id=id, result=result)


(folder / "pid").write_text(str(os.getpid()))
for line in sys.stdin:
    request = json.loads(line)
    if "method" not in request:
        answers.pop(request["id"]).put(request)
    elif request["method"] == "notifications/roots/list_changed":
        client["roots_changed"] = True
    elif "id" in request:
        asked = (request["id"], request["method"], request.get("params", {}))
        threading.Thread(target=answer, args=asked, daemon=True).start()
