"""Have each of the three APIs complete a tool call against a llama.cpp server.

    python benchmarks/llama_cpp.py http://127.0.0.1:8080

docs/models.md says how to start the server. A small model is erratic, so each client gets several
tries and must succeed once: this proves the protocol, not the prompts.
"""

import argparse
import os
import secrets
import sys
import time

from braidwork import Agent, Budget, run_sync

CAP = 16


def check_tool_call(model: str) -> bool:
    """The answer holds a number that only the tool knows."""
    degrees, asked = str(11 + secrets.randbelow(88)), []

    def get_weather(city: str) -> str:
        """Get the current weather in a city."""
        asked.append(city)
        return f"It is {degrees} degrees in {city}."

    agent = Agent("forecaster", model=model, tools=[get_weather], max_output_tokens=60)
    started = time.monotonic()
    result = run_sync(agent, "What is the weather in Paris?", budget=Budget(turns=3))
    usage = result.usage
    passed = result.ok and bool(asked) and degrees in result.output and not usage.estimated
    print(
        f"{model}: {'pass' if passed else 'miss'} in {time.monotonic() - started:.1f} s, "
        f"{usage.input_tokens} tokens in ({usage.cache_read_tokens} cached), "
        f"{usage.output_tokens} out, asked about {asked}: {result.error or result.output!r}"
    )
    return passed


def check_cap(model: str) -> bool:
    agent = Agent("writer", model=model, max_output_tokens=CAP, max_turns=1)
    written = run_sync(agent, "Write a long story about a whale.").usage.output_tokens
    print(f"{model}: {written} tokens written under a cap of {CAP}")
    return written == CAP


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("url", help="the server's address, without /v1")
    parser.add_argument("--tries", type=int, default=3)
    options = parser.parse_args()

    url = options.url.rstrip("/")
    for name in [name for name in os.environ if name.startswith(("ANTHROPIC_", "OPENAI_"))]:
        del os.environ[name]  # real keys are not for this server
    os.environ.update(ANTHROPIC_BASE_URL=url, ANTHROPIC_API_KEY="none", OPENAI_BASE_URL=f"{url}/v1")

    verdicts = []
    for model in ("openai:local", "openai-responses:local", "anthropic:local"):
        passes = sum(check_tool_call(model) for _ in range(options.tries))
        verdicts += [passes > 0, check_cap(model)]
    print("Passed." if all(verdicts) else "Failed.")
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
