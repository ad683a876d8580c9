"""Prepares the exam of what a model still knows after several summaries.

Each run goes as far as the summaries in FOLDER allow, and writes the next request for one. Have a
model that has seen nothing else answer `request-N.txt` in `summary-N.txt`, and run it again.
`context-N.txt` is what stands in place of the history after summary N, and `stretch-N.txt` is the
text from which to write questions. docs/benchmarks.md has the method.
"""

import argparse
import re
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import transcript
from gateway import Gateway
from transcript import Message

# The gateway gets this in place of a summary that is yet to be written.
PLACEHOLDER = "<goal>a</goal><state>b</state><next>c</next>"
# After its own summary, Claude Code restores this many files, each up to this length.
RESTORED_FILES = 5
RESTORED_FILE_CHARS = 20_000

# A request for a summary, and the context once that summary is in use.
Round = tuple[str, str]


def through_pauseless(
    messages: list[Message], cuts: list[int], summaries: list[str], program: Path
) -> Iterator[Round]:
    with closing(Gateway(program)) as gateway:
        for cut, summary in zip(cuts, [*summaries, PLACEHOLDER], strict=False):
            gateway.send(messages, cut)
            request = gateway.summarise(summary)
            # The last two messages are the reply at the cut and what follows it.
            context = gateway.send(messages, cut + 2)[:-2]
            yield transcript.render(request), transcript.render(context)


def as_claude_code(
    messages: list[Message], cuts: list[int], summaries: list[str], instructions: str
) -> Iterator[Round]:
    context, start = "", 0
    for cut, reply in zip(cuts, [*summaries, ""], strict=False):
        request = f"{context}{transcript.render(messages[start:cut])}\n=== user ===\n{instructions}"
        summary = re.sub(r"<analysis>.*?</analysis>", "", reply, flags=re.DOTALL)
        context = f"=== user ===\nThe earlier conversation:\n{summary}\n{restored(messages[:cut])}"
        start = cut
        yield request, context


def restored(messages: list[Message]) -> str:
    """The files that were read last and the plan, as they last appeared in the history."""
    blocks = [block for message in messages for block in message["content"]]
    calls = {block["id"]: block for block in blocks if block["type"] == "tool_use"}
    files: dict[str, str] = {}
    plan = ""
    for block in blocks:
        call = calls.get(block.get("tool_use_id"), {"name": None})
        if call["name"] == "Read":
            path = call["input"].get("file_path", "")
            files.pop(path, None)
            files[path] = transcript.render_blocks(block["content"])[:RESTORED_FILE_CHARS]
        elif call["name"] == "ExitPlanMode":
            plan = f"The plan:\n{call['input'].get('plan', '')}"
    newest = list(files.items())[-RESTORED_FILES:]
    return "".join(f"Contents of {path}:\n{text}\n\n" for path, text in newest) + plan


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("transcript", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--summaries", type=int, choices=range(1, 10), default=3)
    arm = parser.add_mutually_exclusive_group(required=True)
    arm.add_argument("--program", type=Path, help="the pauseless to examine")
    arm.add_argument("--instructions", type=Path, help="Claude Code's own request for a summary")
    options = parser.parse_args()

    folder: Path = options.folder
    folder.mkdir(parents=True, exist_ok=True)
    messages = transcript.read(options.transcript)
    cuts = transcript.cuts(messages, options.summaries)
    for number, (start, cut) in enumerate(zip([0, *cuts], cuts, strict=False), 1):
        (folder / f"stretch-{number}.txt").write_text(transcript.render(messages[start:cut]))
    summaries = [path.read_text() for path in sorted(folder.glob("summary-*.txt"))]
    if options.program:
        rounds = through_pauseless(messages, cuts, summaries, options.program)
    else:
        rounds = as_claude_code(messages, cuts, summaries, options.instructions.read_text())
    for number, (request, context) in enumerate(rounds, 1):
        if number > len(summaries):
            (folder / f"request-{number}.txt").write_text(request)
            print(f"request-{number}.txt has {len(request)} characters, and awaits its summary")
        else:
            (folder / f"context-{number}.txt").write_text(context)


if __name__ == "__main__":
    main()
