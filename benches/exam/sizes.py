"""Measures what a swap puts in place of a history, for the constants of `estimate`.

Each transcript or rollout goes through the real binary, and is swapped whenever it has grown by
100k tokens. The summaries are the exam's, taken in turn. docs/cost.md has the results.
"""

import argparse
import itertools
import json
import statistics
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

import transcript
from gateway import Gateway
from transcript import Message

STRETCH_TOKENS = 100_000
# These are the bytes for a token of prose, in real replies that have nothing else.
BYTES_PER_TOKEN = {"claude": 3.2, "codex": 4.1}


class Recording(NamedTuple):
    client: str
    history: list[Message]
    # For each request, the index at which its reply starts, and the tokens of its prompt.
    steps: list[tuple[int, int]]


class Swap(NamedTuple):
    earlier_summaries: int
    covered_tokens: int
    inserted_tokens: float


def read(path: Path) -> Recording:
    entries = []
    for line in path.read_text(encoding="utf-8-sig").splitlines():
        with suppress(json.JSONDecodeError):
            entries.append(json.loads(line))
    if entries[0]["type"] == "session_meta":
        return read_rollout(entries)
    prompts: dict[str, int] = {}
    for reply in (entry["message"] for entry in entries if entry.get("type") == "assistant"):
        tokens = sum(
            count for name, count in reply["usage"].items() if name.endswith("input_tokens")
        )
        prompts |= {json.dumps(block): tokens for block in reply["content"]}
    history = transcript.read(path)
    steps = [(at, prompts.get(json.dumps(it["content"][0]), 0)) for at, it in enumerate(history)]
    return Recording("claude", history, [step for step in steps if step[1]])


def read_rollout(entries: list[Message]) -> Recording:
    items: list[Message] = []
    steps, reply = [], None
    # A subagent's rollout starts with a copy of its parent's, which is measured there.
    for entry in [] if "subagent" in json.dumps(entries[0]["payload"].get("source")) else entries:
        payload = entry["payload"]
        if entry["type"] == "response_item":
            is_input = payload["type"].endswith("output") or payload.get("role") in (
                "user",
                "developer",
            )
            reply = len(items) if reply is None and not is_input else reply
            items.append(payload)
        elif payload.get("type") == "token_count" and payload["info"] and reply is not None:
            steps.append((reply, payload["info"]["last_token_usage"]["input_tokens"]))
            reply = None
    return Recording("codex", items, [step for step in steps if step[1]])


def cuts(steps: list[tuple[int, int]]) -> Iterator[tuple[int, int, int]]:
    """Each cut, the end of the request after it, and the tokens that the history has gained by then."""
    covered, due = 0, STRETCH_TOKENS
    for (_, before), (cut, tokens), (end, _) in zip(steps, steps[1:], steps[2:], strict=False):
        # A context that halves has been compacted, and the history goes on.
        covered += tokens - before if tokens > before / 2 else 0
        if covered >= due:
            due = covered + STRETCH_TOKENS
            yield cut, end, covered


def swaps(recording: Recording, program: Path, summaries: Iterator[str]) -> Iterator[Swap]:
    client, history, steps = recording
    if not any(cuts(steps)):
        return
    with closing(Gateway(program)) as gateway:
        send = gateway.send_as_codex if client == "codex" else gateway.send
        for earlier, (cut, end, covered) in enumerate(cuts(steps)):
            send(history, cut)
            gateway.summarise(next(summaries))
            sent = send(history, end)
            if len(sent) >= end:
                return
            # The tail, and the opening that the first request had, are not the swap's.
            size = text_bytes(sent) - text_bytes(history[cut:end])
            opening = text_bytes(history[: steps[0][0]])
            yield Swap(earlier, covered, (size - opening) / BYTES_PER_TOKEN[client])


def text_bytes(value: object) -> int:
    if isinstance(value, dict):
        return text_bytes(list(value.values()))
    return sum(map(text_bytes, value)) if isinstance(value, list) else len(str(value).encode())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="the pauseless to measure")
    parser.add_argument(
        "recordings", type=Path, nargs="+", help="one agent's transcripts or rollouts"
    )
    parser.add_argument("--summaries", type=Path, nargs="+", required=True)
    options = parser.parse_args()

    summaries = itertools.cycle([path.read_text() for path in options.summaries])
    found = []
    print("recording", *Swap._fields, sep=",")
    for path in options.recordings:
        for swap in swaps(read(path), options.program, summaries):
            print(path, *map(round, swap), sep=",", flush=True)
            found.append(swap)
    for earlier in sorted({swap.earlier_summaries for swap in found}):
        group = [swap for swap in found if swap.earlier_summaries == earlier]
        _, covered, inserted = (
            round(statistics.mean(column)) for column in zip(*group, strict=True)
        )
        print(
            f"# {len(group)} swaps after {earlier} others put {inserted} tokens in place of {covered}"
        )


if __name__ == "__main__":
    main()
