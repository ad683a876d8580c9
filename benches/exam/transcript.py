"""Turning a Claude Code transcript into a history, and a history into text for a model to read."""

import json
from pathlib import Path
from typing import Any

Message = dict[str, Any]


def read(path: Path) -> list[Message]:
    """The main conversation, without thinking, images and the client's own summaries."""
    messages: list[Message] = []
    seen: set[str] = set()
    for line in path.read_text(encoding="utf-8").splitlines():
        entry = json.loads(line) if line.strip() else {}
        is_own = not entry.get("isSidechain") and not entry.get("isCompactSummary")
        if entry.get("type") not in ("user", "assistant") or not is_own or entry["uuid"] in seen:
            continue
        seen.add(entry["uuid"])
        blocks = text_blocks(entry["message"]["content"])
        if messages and messages[-1]["role"] == entry["type"]:
            messages[-1]["content"] += blocks
        elif blocks:
            messages.append({"role": entry["type"], "content": blocks})
    return messages


def text_blocks(content: str | list[Message]) -> list[Message]:
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    kept = [block for block in content if block["type"] in ("text", "tool_use", "tool_result")]
    return [
        block | {"content": text_blocks(block.get("content", ""))}
        if block["type"] == "tool_result"
        else block
        for block in kept
    ]


def render(messages: list[Message]) -> str:
    return "".join(f"\n=== {it['role']} ===\n{render_blocks(it['content'])}\n" for it in messages)


def render_blocks(blocks: list[Message]) -> str:
    lines = []
    for block in blocks:
        if block["type"] == "tool_use":
            arguments = "\n".join(f"{name}: {value}" for name, value in block["input"].items())
            lines.append(f"[call of {block['name']}]\n{arguments}")
        elif block["type"] == "tool_result":
            lines.append(f"[result]\n{render_blocks(block['content'])}")
        else:
            lines.append(block["text"])
    return "\n".join(lines)


def cuts(messages: list[Message], count: int) -> list[int]:
    """Where each of `count` stretches of about the same size ends. A reply follows each cut."""
    sizes = [len(render([message])) for message in messages]
    replies = [at for at, message in enumerate(messages) if message["role"] == "assistant"][:-2]
    before = {at: sum(sizes[:at]) for at in replies}
    targets = [before[replies[-1]] * part / count for part in range(1, count + 1)]
    return [min(replies, key=lambda at: abs(before[at] - target)) for target in targets]
