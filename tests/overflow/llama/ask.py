"""Usage: ask.py BASE_URL < REQUEST. Streams it with Anthropic's SDK, and prints the outcome."""

import json
import sys

import anthropic

client = anthropic.Anthropic(
    base_url=sys.argv[1],
    api_key="sk-ant-api-made-up",
    max_retries=0,
    # Each event must then match the SDK's own types.
    _strict_response_validation=True,
)
try:
    with client.messages.stream(**json.load(sys.stdin)) as stream:
        print(stream.get_final_message().to_json(exclude_none=True))
except anthropic.APIStatusError as error:
    print(json.dumps(error.body))
