"""A Messages API on loopback that plays a script, so that the real Claude Code runs offline."""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class ScriptedApi(ThreadingHTTPServer):
    """Each step is a tool's name and input, or a function that gives them when its turn comes."""

    def __init__(self, *steps):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.steps = list(steps)
        self.histories = []
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def environment(self, home, **more):
        """All of it: the host sees none of the developer's own settings or keys."""
        return {
            "PATH": os.environ["PATH"],
            "HOME": str(home),
            "ANTHROPIC_BASE_URL": f"http://127.0.0.1:{self.server_port}",
            "ANTHROPIC_API_KEY": "scripted",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            **more,
        }

    @property
    def told(self):
        """All that the model had heard by its last turn."""
        return json.dumps([m for m in self.histories[-1] if m["role"] != "assistant"])

    def next_blocks(self, request):
        if request.get("tools"):
            self.histories.append(request["messages"])
        step = self.steps.pop(0) if self.steps and request.get("tools") else None
        step = step() if callable(step) else step
        if step is None:
            yield {"type": "text", "text": ""}, {"type": "text_delta", "text": "Finished."}
            return
        yield {"type": "text", "text": ""}, {"type": "text_delta", "text": "The user asked for it."}
        call = {"type": "tool_use", "id": f"toolu_{len(self.histories)}", "name": step[0]}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(step[1])}
        yield {**call, "input": {}}, delta


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if not request.get("stream"):
            return self.send_error(404)
        blocks = list(self.server.next_blocks(request))
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": f"msg_{len(self.server.histories)}", "type": "message", "usage": usage}
        message |= {"role": "assistant", "model": request["model"], "content": []}
        self.emit("message_start", message=message)
        for index, (block, delta) in enumerate(blocks):
            self.emit("content_block_start", index=index, content_block=block)
            self.emit("content_block_delta", index=index, delta=delta)
            self.emit("content_block_stop", index=index)
        reason = "tool_use" if blocks[1:] else "end_turn"
        self.emit("message_delta", delta={"stop_reason": reason}, usage=usage)
        return self.emit("message_stop")

    def emit(self, kind, **fields):
        self.wfile.write(
            f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode()
        )

    def log_message(self, *arguments):
        pass
