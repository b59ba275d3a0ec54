"""Stand-ins for three model APIs behind their real SDKs. Each refuses what its API would refuse."""

import hashlib
import itertools
import json
import re
from dataclasses import dataclass, field
from functools import cache

import anthropic
import httpx2
import openai
from anthropic.types import ContentBlockParam
from anthropic.types.tool_result_block_param import Content as ToolResultContent
from openai.types.chat import ChatCompletionContentPartParam, ChatCompletionContentPartTextParam
from openai.types.responses import ResponseFunctionCallOutputItemParam, ResponseInputContentParam
from pydantic import TypeAdapter, ValidationError

from sayso.adapters.loop import AnthropicTools, ChatTools, ResponsesTools
from tests.adapters.loop import schema_rules
from tests.adapters.loop.schema_rules import Refused, require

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
    ending: str | None = None
    """The API's word for it, unless the reply simply finished."""
    server: tuple = ()
    """Anthropic's blocks for the tools that it runs itself."""


@cache
def _adapter(kind):
    return TypeAdapter(kind)


def check_content(content, kind):
    """Text, or blocks of the type that the SDK declares for this place."""
    require(isinstance(content, str | list), "content is text or a list of blocks")
    for block in content if isinstance(content, list) else ():
        try:
            _adapter(kind).validate_python(block, extra="forbid")
        except ValidationError:
            raise Refused(f"this block is not valid here: {str(block)[:200]}") from None


def check_arguments(text):
    """OpenAI takes any text, but Ollama, vLLM and llama.cpp read it to fill their templates."""
    try:
        require(isinstance(json.loads(text), dict), "invalid tool call arguments")
    except (ValueError, TypeError):
        raise Refused("invalid tool call arguments") from None


class Api:
    """`script` holds the replies to come. Once it is empty, the model says "OK." """

    sdk = (openai.OpenAI, openai.AsyncOpenAI)
    repeats_ids = False
    check_limits = staticmethod(schema_rules.check_openai)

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
            strict = []
            for tool in body.get("tools", ()):
                tool = tool.get("function", tool)
                schema = tool.get("parameters") or tool["input_schema"]
                require(re.fullmatch(r"[\w-]{1,64}", tool["name"]), "bad tool name")
                schema_rules.check_any(schema)
                if tool.get("strict"):
                    schema_rules.check_strict(schema)
                    strict.append(schema)
            self.check_limits(strict)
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

    @staticmethod
    def text(words):
        return {"type": "text", "text": words}

    @staticmethod
    def image(data):
        return {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}}

    @staticmethod
    def file(data):
        file = {"filename": "a.pdf", "file_data": f"data:application/pdf;base64,{data}"}
        return {"type": "file", "file": file}

    def check(self, body):
        owed = []
        for message in body["messages"]:
            require("role" in message, "a message needs a role")
            if message["role"] == "tool":
                require(message["tool_call_id"] in owed, "a tool message answers no open call")
                check_content(message["content"], ChatCompletionContentPartTextParam)
                owed.remove(message["tool_call_id"])
                continue
            require(not owed, f"no tool message for {owed}")
            calls = message.get("tool_calls") or ()
            require(calls or message.get("content"), "a message needs content or calls")
            if message["role"] == "user":
                check_content(message["content"], ChatCompletionContentPartParam)
            for call in calls:
                check_arguments(call["function"]["arguments"])
            owed = [call.get("id") for call in calls]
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
        ending = reply.ending or ("tool_calls" if reply.calls else "stop")
        choice = {"index": 0, "finish_reason": ending, "message": message}
        return {"id": "c", "object": "chat.completion", "created": 0, "choices": [choice]}

    def results(self, items):
        return [(m["tool_call_id"], m["content"]) for m in items if m.get("role") == "tool"]


class Responses(Api):
    helper = ResponsesTools

    def create(self, client, history, tools):
        return client.responses.create(model="m", input=history, tools=tools)

    def items(self, response):
        return response.output

    @staticmethod
    def text(words):
        return {"type": "input_text", "text": words}

    @staticmethod
    def image(data):
        url = f"data:image/png;base64,{data}"
        return {"type": "input_image", "image_url": url, "detail": "low"}

    @staticmethod
    def file(data):
        url = f"data:application/pdf;base64,{data}"
        return {"type": "input_file", "filename": "a.pdf", "file_data": url}

    def check(self, body):
        owed, items = [], body["input"]
        for item in items:
            require("type" in item or "role" in item, "an item needs a type or a role")
            require("async_" not in item, "unknown parameter async_")
            if item.get("type") == "function_call":
                require(item.get("call_id"), "a call needs a call_id")
                require(item["call_id"] not in owed, "two open calls share a call_id")
                check_arguments(item["arguments"])
                owed.append(item["call_id"])
            elif item.get("type") == "function_call_output":
                require(item["call_id"] in owed, "an output answers no open call")
                check_content(item["output"], ResponseFunctionCallOutputItemParam)
                owed.remove(item["call_id"])
            elif item.get("role") == "user":
                check_content(item["content"], ResponseInputContentParam)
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
            output.append({**made, "status": "completed", "arguments": call.text})
        response = {"id": self.fresh("resp"), "object": "response", "output": output}
        if reply.ending in (None, "failed", "cancelled", "in_progress"):
            return {**response, "status": reply.ending or "completed"}
        if output and "status" in output[-1]:
            output[-1]["status"] = "incomplete"
        return {**response, "status": "incomplete", "incomplete_details": {"reason": reply.ending}}

    def results(self, items):
        return [(item["call_id"], item["output"]) for item in items if "output" in item]


class Messages(Api):
    helper = AnthropicTools
    sdk = (anthropic.Anthropic, anthropic.AsyncAnthropic)
    check_limits = staticmethod(schema_rules.check_anthropic)
    text = staticmethod(Chat.text)

    def create(self, client, history, tools):
        return client.messages.create(model="m", max_tokens=1000, messages=history, tools=tools)

    def items(self, response):
        return [{"role": "assistant", "content": response.content}]

    @staticmethod
    def image(data):
        source = {"type": "base64", "media_type": "image/png", "data": data}
        return {"type": "image", "source": source}

    @staticmethod
    def file(data):
        source = {"type": "base64", "media_type": "application/pdf", "data": data}
        return {"type": "document", "source": source, "title": "A"}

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
            require(message.keys() == {"role", "content"}, "a message has other fields")
            require(self.blocks(message)[-1]["type"] != "thinking", "the final block is thinking")
            if message["role"] == "user":
                check_content(message["content"], ContentBlockParam)
            for block in self.blocks(message):
                require(block["type"] != "text" or block["text"].strip(), "a text block is empty")
                if block["type"] == "tool_result":
                    self.check_result(block)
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
        self.check_server_calls(messages)

    def check_result(self, result):
        check_content(result["content"], ToolResultContent)
        blocks = [] if isinstance(result["content"], str) else result["content"]
        kinds = {block["type"] for block in blocks}
        require(len(kinds) == 1 or "search_result" not in kinds, "search results stand alone")
        require(all(b["text"].strip() for b in blocks if "text" in b), "a text block is empty")

    def check_server_calls(self, messages):
        """Anything but a result ends the model's turn, in which a server call has to end too."""
        running = set()
        for message in messages:
            for block in self.blocks(message):
                if block["type"] in ("server_tool_use", "mcp_tool_use"):
                    running.add(block["id"])
                running.discard(block.get("tool_use_id"))
                if message["role"] == "user" and block["type"] != "tool_result":
                    require(not running, f"{running} was found without a corresponding result")

    def render(self, reply, body):
        content = []
        if reply.thinking:
            signature = self.signature(body["messages"], reply.thinking)
            content.append({"type": "thinking", "thinking": reply.thinking, "signature": signature})
        if reply.text:
            content.append({"type": "text", "text": reply.text})
        content += reply.server
        for call in reply.calls:
            use = {"type": "tool_use", "id": self.fresh("toolu", call.id), "name": call.name}
            content.append({**use, "input": call.arguments})
        message = {"id": "msg", "type": "message", "role": "assistant", "content": content}
        return {
            **message,
            "stop_reason": reply.ending or ("tool_use" if reply.calls else "end_turn"),
        }

    def results(self, items):
        blocks = [block for message in items for block in self.blocks(message)]
        return [(b["tool_use_id"], b["content"]) for b in blocks if b["type"] == "tool_result"]
