"""Conversations in the shapes of several kinds of API."""

import json


def user(text):
    return {"role": "user", "content": text}


def agent(text):
    return {"role": "assistant", "content": text}


def fetched(tool, arguments, result):
    """A call and its result. Anything but text is sent as JSON text."""
    call = {"id": "c", "function": {"name": tool, "arguments": json.dumps(arguments)}}
    text = result if isinstance(result, str) else json.dumps(result)
    return [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": text},
    ]


def propose(gate, arguments, context, tool="act", schema=None, **options):
    if tool not in gate.tools:
        gate.tool(name=tool, schema=schema or {"type": "object"}, **options)(lambda **_: "done")
    return gate.run().call(tool, arguments, context=context, wait=0).id


def variant(id, colour, price):
    return {"item_id": id, "options": {"colour": colour, "size": "XL"}, "price": price}


EXCHANGE = {"order_id": "#A4410", "item_ids": ["501122"], "new_item_ids": ["501177"]}
EXCHANGE_TALK = [
    user("The jacket that I ordered is too dark. Can I swap it?"),
    *fetched(
        "get_order",
        {"order_id": "#A4410"},
        {
            "order_id": "#A4410",
            "status": "delivered",
            "items": [{"name": "Rain jacket", **variant("501122", "navy", 84.5)}],
        },
    ),
    *fetched(
        "get_product",
        {"product_id": "7001"},
        {
            "name": "Rain jacket",
            "product_id": "7001",
            "variants": {
                "501122": variant("501122", "navy", 79),
                "501177": variant("501177", "yellow", 89),
            },
        },
    ),
    agent("I can swap it for the yellow one, which is $4.50 more. Shall I?"),
    user("Yes."),
]
ISSUES = [
    {
        "id": 9_000_000 + number,
        "node_id": f"I_kw{number}",
        "url": f"https://git.example/acme/widgets/issues/{number}",
        "number": number,
        "title": title,
        "user": {"login": "mona", "id": 42, "type": "User"},
        "labels": [{"id": 41, "name": "bug"}],
        "state": "open",
        "locked": False,
        "comments": 42,
        "body": "It happens on every start. " * 20,
    }
    for number, title in ((42, "Crash on start"), (41, "Typo in the manual"))
]
CHARGE = {
    "id": "ch_3Nq8XbLkdIw7",
    "object": "charge",
    "amount": 2000,
    "amount_refunded": 0,
    "billing_details": {"address": {"city": None}, "name": "Jenny Rosen"},
    "captured": True,
    "currency": "usd",
    "customer": "cus_Pq7Lm2Xz9A",
    "description": "Yearly plan",
    "livemode": False,
    "status": "succeeded",
}
DEPLOYMENTS = {
    "kind": "List",
    "items": [
        {
            "kind": "Deployment",
            "metadata": {"name": name, "namespace": "prod", "uid": f"u-{name}"},
            "spec": {"replicas": replicas},
            "status": {"readyReplicas": replicas},
        }
        for name, replicas in (("web", 3), ("billing", 1))
    ],
}
EVENT = {
    "kind": "calendar#event",
    "id": "4eahs9ghkhrvkld72hogu9ph3e",
    "status": "confirmed",
    "summary": "Design review",
    "start": {"dateTime": "2027-03-02T10:00:00Z"},
    "end": {"dateTime": "2027-03-02T11:00:00Z"},
    "attendees": [{"email": "ana@example.com", "responseStatus": "accepted"}],
}
