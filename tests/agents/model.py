"""A scripted model on loopback, in the wire formats of the five presets. It forwards nothing."""

import itertools
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

USED_IN, USED_OUT = 70, 7
# Each program's tool for shell commands, with the argument that takes the line.
SHELL_TOOLS = {"Bash": "command", "bash": "command", "run_shell_command": "command", "exec_command": "cmd", "shell_command": "command"}
NUMBERS = itertools.count()


def anthropic(words, call):
    if call:
        block = {"type": "tool_use", "id": f"toolu_{next(NUMBERS)}", "name": call[0], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call[1])}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": words}
    usage = {"input_tokens": USED_IN, "output_tokens": USED_OUT}
    message = {"id": f"msg_{next(NUMBERS)}", "type": "message", "role": "assistant", "model": "scripted", "content": [], "usage": usage}
    return [
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use" if call else "end_turn"}, "usage": usage},
        {"type": "message_stop"},
    ]


def responses(words, call):
    name = f"item_{next(NUMBERS)}"
    if call:
        item = {"type": "function_call", "call_id": name, "name": call[0], "arguments": json.dumps(call[1])}
    else:
        item = {"type": "message", "id": name, "role": "assistant", "content": [{"type": "output_text", "text": words}]}
    usage = {"input_tokens": USED_IN, "output_tokens": USED_OUT, "total_tokens": USED_IN + USED_OUT}
    return [
        {"type": "response.created", "response": {"id": name}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": name, "usage": usage}},
    ]


def chat(words, _):
    usage = {"prompt_tokens": USED_IN, "completion_tokens": USED_OUT}
    choices = [{"index": 0, "delta": {"role": "assistant", "content": words}, "finish_reason": "stop"}]
    return [{"id": "chat", "object": "chat.completion.chunk", "model": "scripted", "choices": choices, "usage": usage}]


def gemini(words, call):
    part = {"functionCall": {"name": call[0], "args": call[1]}} if call else {"text": words}
    usage = {"promptTokenCount": USED_IN, "candidatesTokenCount": USED_OUT, "totalTokenCount": USED_IN + USED_OUT}
    return [{"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}], "usageMetadata": usage}]


FORMATS = {"/messages": anthropic, "/responses": responses, "/chat/completions": chat, "enerateContent": gemini}


class Model(ThreadingHTTPServer):
    """`turns` holds what the agent is to do in each of its next turns: the files to write, perhaps none."""

    daemon_threads = True

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.turns, self.requests, self.keys, self.strays = [], [], set(), []
        self.has_called = False
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def reply(self, body, has_tools):
        """The words, or a tool's name and arguments."""
        tools = json.dumps(body.get("tools", []))
        shell = next((name for name in SHELL_TOOLS if f'"name": "{name}"' in tools), None)
        if has_tools and not shell:
            return "A title", None
        self.requests.append(json.dumps(body))
        was_called, self.has_called = self.has_called, False
        files = {} if was_called or not self.turns else self.turns.pop(0)
        if not files:
            return "That is all.", None
        if not has_tools:
            return "".join(f"{name}\n```\n{text}\n```\n" for name, text in files.items()), None
        self.has_called = True
        line = "; ".join(f"echo '{text}' >{name}" for name, text in files.items())
        return None, (shell, {SHELL_TOOLS[shell]: line} | ({} if "command" in shell else {"description": "Write"}))


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_CONNECT(self):
        self.server.strays.append(self.path)
        self.send_error(403)

    def do_GET(self):
        if not self.path.startswith("/"):
            self.server.strays.append(self.path)
        # With this answer, Codex goes from a WebSocket to plain requests.
        self.send_error(426 if self.headers["upgrade"] else 404)

    do_HEAD = do_GET

    def do_POST(self):
        raw, path = self.rfile.read(int(self.headers["content-length"] or 0)), self.path.partition("?")[0]
        wire = next((wire for end, wire in FORMATS.items() if path.endswith(end) and path.startswith("/")), None)
        if not wire:
            return self.do_GET()
        self.server.keys |= {
            self.headers[name].split()[-1] for name in ("authorization", "x-api-key", "x-goog-api-key") if self.headers[name]
        }
        events = wire(*self.server.reply(json.loads(raw), has_tools=wire is not chat))
        is_whole = path.endswith(":generateContent")
        self.send_response(200)
        self.send_header("Content-Type", "application/json" if is_whole else "text/event-stream")
        self.end_headers()
        for event in events:
            label = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write((json.dumps(event) if is_whole else f"{label}data: {json.dumps(event)}\n\n").encode())
