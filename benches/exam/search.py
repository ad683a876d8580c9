"""Asks the model's `recall` tool about earlier sessions, and times it.

All TRANSCRIPTS are played through the real binary as sessions of one repository. A new session then
asks each question once. QUESTIONS has a JSON object on each line, with a `question`, and with
`evidence`: a piece of the session's text that gives the answer.
"""

import argparse
import json
import statistics
import subprocess
import time
from contextlib import closing
from pathlib import Path

import transcript
from gateway import Gateway


def play(gateway: Gateway, session: str, messages: list[transcript.Message]) -> None:
    """Sends the history up to its last reply, which archives all of it once the session ends."""
    last_reply = max(at for at, message in enumerate(messages) if message["role"] == "assistant")
    gateway.hook("SessionStart", session)
    # Other sessions see only what the gateway has seen begin.
    gateway.send(messages, 1, session)
    gateway.send(messages, last_reply, session)
    gateway.hook("SessionEnd", session)


def folded(text: str) -> str:
    return " ".join(text.lower().split())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("questions", type=Path)
    parser.add_argument("transcripts", type=Path, nargs="+")
    parser.add_argument("--wait", type=int, default=30, help="seconds for the index to be built")
    options = parser.parse_args()

    with closing(Gateway(options.program)) as gateway:
        for number, path in enumerate(options.transcripts):
            play(gateway, f"session-{number}", transcript.read(path))
        texts = [("user", "Hello"), ("assistant", "Hi")]
        play(gateway, "new", [{"role": r, "content": transcript.text_blocks(t)} for r, t in texts])
        time.sleep(options.wait)
        server = gateway.start_mcp_server("new")
        assert server.stdin and server.stdout
        answered, milliseconds = 0, []
        lines = options.questions.read_text(encoding="utf-8").splitlines()
        for number, asked in enumerate(map(json.loads, lines), 1):
            arguments = {"name": "recall", "arguments": {"query": asked["question"]}}
            call = {"jsonrpc": "2.0", "id": number, "method": "tools/call", "params": arguments}
            began = time.perf_counter()
            print(json.dumps(call), file=server.stdin, flush=True)
            answer = server.stdout.readline()
            milliseconds.append((time.perf_counter() - began) * 1000)
            found = json.loads(answer)["result"]["content"][0]["text"]
            if folded(asked["evidence"]) in folded(found):
                answered += 1
            else:
                # The result may still give the answer in other words, which takes a reader to judge.
                print(f"#### Not found: {json.dumps(asked)}\n{found}\n")
        server.stdin.close()
        if server.wait():
            raise subprocess.CalledProcessError(server.returncode, server.args)
    median, p95 = statistics.median(milliseconds), statistics.quantiles(milliseconds, n=20)[-1]
    print(f"{answered} of {len(lines)} answered; {median:.0f} ms at the median, {p95:.0f} at p95")


if __name__ == "__main__":
    main()
