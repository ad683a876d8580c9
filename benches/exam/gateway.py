"""Playing a history through the real binary, to an upstream that answers from files."""

import json
import os
import socket
import subprocess
import tempfile
import threading
import time
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, ClassVar

from transcript import Message


class Upstream(BaseHTTPRequestHandler):
    """Answers a step with the transcript's own reply, and a request for a summary with `summary`."""

    reply: ClassVar[list[Message]] = []
    summary: ClassVar[str] = ""
    received: ClassVar[list[Message]] = []

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"]))
        is_codex = self.path.endswith("/responses")
        messages = json.loads(body)["input" if is_codex else "messages"]
        is_summary = "<pauseless-summary-request>" in json.dumps(messages[-1])
        reply = (self.response if is_codex else self.message)(is_summary, len(body) // 4)
        Upstream.received = messages
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def message(self, is_summary: bool, tokens: int) -> Message:
        blocks = [{"type": "text", "text": self.summary}] if is_summary else self.reply
        calls = any(block["type"] == "tool_use" for block in blocks)
        usage = {"input_tokens": 1, "cache_read_input_tokens": tokens, "output_tokens": 1}
        stop_reason = "tool_use" if calls else "end_turn"
        return {"type": "message", "content": blocks, "stop_reason": stop_reason, "usage": usage}

    def response(self, is_summary: bool, tokens: int) -> Message:
        content = [{"type": "output_text", "text": self.summary}]
        summary = {"type": "message", "role": "assistant", "content": content}
        output = [summary] if is_summary else self.reply
        usage = {"input_tokens": tokens, "output_tokens": 1}
        return {"object": "response", "status": "completed", "output": output, "usage": usage}

    def log_message(self, *_: Any) -> None:
        pass


class Gateway:
    """A gateway in a throwaway home. It summarises only when it is told to, and in text."""

    def __init__(self, program: Path) -> None:
        self.program, self.home = program, tempfile.TemporaryDirectory()
        upstream = ThreadingHTTPServer(("127.0.0.1", 0), Upstream)
        threading.Thread(target=upstream.serve_forever, daemon=True).start()
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.address = f"127.0.0.1:{free.getsockname()[1]}"
        for name, value in [
            ("listen", self.address),
            ("upstream.url", f"http://127.0.0.1:{upstream.server_port}"),
            ("upstream.openai_url", f"http://127.0.0.1:{upstream.server_port}"),
            ("compaction.form", "text"),
            ("compaction.threshold", "900k"),
        ]:
            self.run("config", "set", name, value)
        self.process = subprocess.Popen(
            [program, "serve"], env=self.environment(), stderr=subprocess.DEVNULL
        )
        while "Gateway" not in (status := self.run("status")) or "not running" in status:
            time.sleep(0.05)

    def environment(self) -> dict[str, str]:
        return {"HOME": self.home.name, "PATH": os.defpath}

    def run(self, *arguments: str) -> str:
        command = [str(self.program), *arguments]
        return subprocess.check_output(
            command, env=self.environment(), text=True, stderr=subprocess.DEVNULL
        )

    def hook(self, event: str, session: str) -> None:
        payload = {"hook_event_name": event, "session_id": session, "cwd": self.home.name}
        command, text = [str(self.program), "hook"], json.dumps(payload).encode()
        subprocess.check_output(command, env=self.environment(), input=text)

    def start_mcp_server(self, session: str) -> subprocess.Popen[str]:
        """Starts the server of the `recall` tool for a session, ready for its first call."""
        variables = self.environment() | {"CLAUDE_CODE_SESSION_ID": session}
        pipe = subprocess.PIPE
        server = subprocess.Popen(
            [self.program, "mcp"], env=variables, stdin=pipe, stdout=pipe, text=True
        )
        assert server.stdin and server.stdout
        client = {"name": "exam", "version": "1"}
        hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
        call = {"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": hello}
        print(json.dumps(call), file=server.stdin, flush=True)
        server.stdout.readline()
        ready = {"jsonrpc": "2.0", "method": "notifications/initialized"}
        print(json.dumps(ready), file=server.stdin, flush=True)
        return server

    def send(self, messages: list[Message], count: int, session: str = "exam") -> list[Message]:
        """Sends the first `count` messages, and returns them as they went upstream."""
        Upstream.reply = messages[count]["content"]
        body = {"model": "claude-opus-5-6", "max_tokens": 32000, "messages": messages[:count]}
        headers = {"x-claude-code-session-id": session, "x-claude-code-request-class": "main"}
        return self.post("messages", body, headers)

    def send_as_codex(self, items: list[Message], count: int) -> list[Message]:
        """The same for a rollout's items. The first item of a reply is enough to know it by."""
        Upstream.reply = [items[count]]
        headers = {"originator": "codex_exec", "session-id": "exam", "thread-id": "exam"}
        return self.post("responses", {"model": "gpt-6.2-sol", "input": items[:count]}, headers)

    def post(self, path: str, body: Message, headers: dict[str, str]) -> list[Message]:
        url = f"http://{self.address}/v1/{path}"
        request = urllib.request.Request(url, json.dumps(body).encode(), headers)
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).read()
        return Upstream.received

    def summarise(self, summary: str) -> list[Message]:
        """Has the upstream answer a request for a summary, and returns that request's messages."""
        Upstream.summary = summary
        self.run("compact", "exam")
        while "summarising" in self.run("status", "exam"):
            time.sleep(0.05)
        return Upstream.received

    def close(self) -> None:
        self.process.terminate()
        self.process.wait()
        self.home.cleanup()
