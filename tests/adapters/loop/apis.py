"""Stand-ins for three model APIs behind their real SDKs. Each refuses what its API would refuse."""

import hashlib
import itertools
import json
import re
from dataclasses import dataclass, field

import anthropic
import httpx2
import openai

from sayso.adapters.loop import AnthropicTools, ChatTools, ResponsesTools

FRESH = object()


@dataclass
class Call:
    name: str
    arguments: object = field(default_factory=dict)
    id: object = FRESH

    @property
    def text(self):
        return self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments)


@dataclass
class Reply:
    calls: tuple = ()
    text: str = ""
    thinking: str = ""


class Refused(Exception):
    pass


def require(condition, complaint):
    if not condition:
        raise Refused(complaint)


def check_strict(schema):
    allowed = {"type", "enum", "const", "description", "anyOf", "items"}
    allowed |= {"properties", "required", "additionalProperties"}
    require(schema.keys() <= allowed, f"strict mode does not support {schema.keys() - allowed}")
    require("type" in schema or "anyOf" in schema, "a strict schema needs a type")
    properties = schema.get("properties", {})
    if schema.get("type") == "object":
        require(schema.get("additionalProperties") is False, "additionalProperties must be false")
        require(set(schema["required"]) == set(properties), "every property must be required")
    items = [schema["items"]] if "items" in schema else []
    for part in (*properties.values(), *schema.get("anyOf", ()), *items):
        check_strict(part)


class Api:
    """`script` holds the replies to come. Once it is empty, the model says "OK." """

    sdk = (openai.OpenAI, openai.AsyncOpenAI)
    repeats_ids = False

    def __init__(self):
        self.script, self.requests, self._numbers = [], [], itertools.count(1)
        transport = httpx2.MockTransport(self._handle)
        options = {"api_key": "test", "base_url": "http://127.0.0.1", "max_retries": 0}
        self.client = self.sdk[0](http_client=httpx2.Client(transport=transport), **options)
        self.aclient = self.sdk[1](http_client=httpx2.AsyncClient(transport=transport), **options)

    def _handle(self, request):
        status, body = self.respond(json.loads(request.content))
        return httpx2.Response(status, json=body)

    def respond(self, body):
        self.requests.append(body)
        try:
            for tool in body.get("tools", ()):
                tool = tool.get("function", tool)
                schema = tool.get("parameters") or tool["input_schema"]
                require(re.fullmatch(r"[\w-]{1,64}", tool["name"]), "bad tool name")
                require(schema["type"] == "object", "a tool takes an object")
                if tool.get("strict"):
                    check_strict(schema)
            self.check(body)
        except Refused as refusal:
            return 400, {"error": {"type": "invalid_request_error", "message": str(refusal)}}
        reply = self.script.pop(0) if self.script else Reply(text="OK.")
        return 200, self.render(reply, body)

    def fresh(self, prefix, given=FRESH):
        return f"{prefix}_{next(self._numbers):04d}" if given is FRESH else given


class Chat(Api):
    helper = ChatTools

    def create(self, client, history, tools):
        return client.chat.completions.create(model="m", messages=history, tools=tools)

    def items(self, response):
        return [response.choices[0].message]

    def check(self, body):
        owed = []
        for message in body["messages"]:
            if message["role"] == "tool":
                require(message["tool_call_id"] in owed, "a tool message answers no open call")
                require(isinstance(message["content"], str), "a tool message needs text")
                owed.remove(message["tool_call_id"])
                continue
            require(not owed, f"no tool message for {owed}")
            owed = [call.get("id") for call in message.get("tool_calls") or ()]
            require(all(owed) and len(set(owed)) == len(owed), "each call needs an id of its own")
        require(not owed, f"no tool message for {owed}")

    def render(self, reply, body):
        message = {"role": "assistant", "content": reply.text or None}
        if reply.thinking:
            message["reasoning_content"] = reply.thinking
        for call in reply.calls:
            function = {"name": call.name, "arguments": call.text}
            made = {"id": self.fresh("call", call.id), "type": "function", "function": function}
            message.setdefault("tool_calls", []).append({k: v for k, v in made.items() if v})
        choice = {"index": 0, "finish_reason": "stop", "message": message}
        return {"id": "c", "object": "chat.completion", "created": 0, "choices": [choice]}

    def results(self, items):
        return [(m["tool_call_id"], m["content"]) for m in items if m.get("role") == "tool"]


class Responses(Api):
    helper = ResponsesTools

    def create(self, client, history, tools):
        return client.responses.create(model="m", input=history, tools=tools)

    def items(self, response):
        return response.output

    def check(self, body):
        owed, items = [], body["input"]
        for item in items:
            require("async_" not in item, "unknown parameter async_")
            if item.get("type") == "function_call":
                require(item.get("call_id"), "a call needs a call_id")
                require(item["call_id"] not in owed, "two open calls share a call_id")
                owed.append(item["call_id"])
            elif item.get("type") == "function_call_output":
                require(item["call_id"] in owed, "an output answers no open call")
                owed.remove(item["call_id"])
        require(not owed, f"no output for {owed}")
        for item, following in itertools.zip_longest(items, items[1:], fillvalue={}):
            if item.get("type") == "reasoning":
                require("id" in following, "a reasoning item lost the item that followed it")

    def render(self, reply, body):
        output = []
        if reply.thinking:
            summary = [{"type": "summary_text", "text": reply.thinking}]
            output.append({"type": "reasoning", "id": self.fresh("rs"), "summary": summary})
        if reply.text:
            content = [{"type": "output_text", "text": reply.text, "annotations": []}]
            message = {"type": "message", "id": self.fresh("msg"), "role": "assistant"}
            output.append({**message, "status": "completed", "content": content})
        for call in reply.calls:
            made = {"type": "function_call", "id": self.fresh("fc"), "async": False}
            made |= {"call_id": self.fresh("call", call.id), "name": call.name}
            output.append({**made, "arguments": call.text})
        return {"id": self.fresh("resp"), "object": "response", "output": output}

    def results(self, items):
        return [(item["call_id"], item["output"]) for item in items if "output" in item]


class Messages(Api):
    helper = AnthropicTools
    sdk = (anthropic.Anthropic, anthropic.AsyncAnthropic)

    def create(self, client, history, tools):
        return client.messages.create(model="m", max_tokens=1000, messages=history, tools=tools)

    def items(self, response):
        return [{"role": "assistant", "content": response.content}]

    @staticmethod
    def blocks(message):
        content = message["content"]
        return [{"type": "text", "text": content}] if isinstance(content, str) else content

    @staticmethod
    def signature(before, thinking):
        return hashlib.sha256(json.dumps([before, thinking], sort_keys=True).encode()).hexdigest()

    def check(self, body):
        messages, owed, used = body["messages"], [], set()
        for index, message in enumerate(messages):
            require(message["content"], "a message is empty")
            for block in self.blocks(message):
                if block["type"] == "thinking":
                    signed = self.signature(messages[:index], block["thinking"])
                    require(block["signature"] == signed, "thinking or what precedes it changed")
        # Messages of one role in a row count as one.
        for role, group in itertools.groupby(messages, lambda message: message["role"]):
            blocks = [block for message in group for block in self.blocks(message)]
            if role == "user":
                given = [block.get("tool_use_id") for block in blocks]
                require(sorted(filter(None, given)) == sorted(owed), "one result for each call")
                require(all(given[: len(owed)]), "results must come before any text")
            uses = [block for block in blocks if block["type"] == "tool_use"]
            owed = [block.get("id") for block in uses]
            require(all(isinstance(use["input"], dict) for use in uses), "input is an object")
            require(all(re.fullmatch(r"[\w-]+", id or "") for id in owed), "bad tool_use id")
            require(len(set(owed)) == len(owed), "tool_use ids must be unique")
            require(self.repeats_ids or used.isdisjoint(owed), "tool_use ids must be unique")
            used.update(owed)
        require(not owed, f"no tool_result for {owed}")

    def render(self, reply, body):
        content = []
        if reply.thinking:
            signature = self.signature(body["messages"], reply.thinking)
            content.append({"type": "thinking", "thinking": reply.thinking, "signature": signature})
        if reply.text:
            content.append({"type": "text", "text": reply.text})
        for call in reply.calls:
            use = {"type": "tool_use", "id": self.fresh("toolu", call.id), "name": call.name}
            content.append({**use, "input": call.arguments})
        return {"id": "msg", "type": "message", "role": "assistant", "content": content}

    def results(self, items):
        blocks = [block for message in items for block in self.blocks(message)]
        return [(b["tool_use_id"], b["content"]) for b in blocks if b["type"] == "tool_result"]
