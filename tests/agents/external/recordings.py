"""What the real programs printed, kept for the tests to replay."""

import json
import re
from pathlib import Path

FOLDER = Path(__file__).parent / "streams"
KEPT = re.compile(
    r"type|subtype|id|session_id|thread_id|sessionID|event|message|delta|model|content|text|name"
    r"|input|tool_use_id|is_error|usage|\w+_tokens|result|errors?|stop_reason|total_cost_usd"
    r"|model_usage_since_last_result|claude-.*|costUSD|permission_denials|tool_name|tool_input"
    r"|(api_)?error_status|attempt|rate_limit_info|status|resetsAt|item|command|aggregated_output"
    r"|exit_code|part|tool|callID|state|output|reason|tokens|reasoning|cache|read|write|cost|data"
    r"|statusCode|file_?[pP]ath"
)


def keep(agent, name, printed, scratch):
    """Without the run's paths, the fields that nothing reads, and what a model was told."""
    printed = re.sub(r"127\.0\.0\.1:\d+", "127.0.0.1", printed.replace(str(scratch), "/scratch"))
    events = (_trimmed(json.loads(line)) for line in printed.splitlines())
    file = FOLDER / agent / f"{name}.jsonl"
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("".join(f"{json.dumps(event)}\n" for event in events if _matters(event)))


def stream(agent, name):
    return (FOLDER / agent / f"{name}.jsonl").read_text()


def _matters(event):
    inner = event.get("event", {})
    quiet = ("content_block_start", "content_block_stop", "message_stop")
    partial_call = inner.get("delta", {}).get("type") == "input_json_delta"
    return not (inner.get("type") in quiet or partial_call or event.get("subtype") == "status")


def _trimmed(value):
    if isinstance(value, list):
        return [_trimmed(item) for item in value]
    if not isinstance(value, dict):
        return value
    kept = {key: _trimmed(item) for key, item in value.items() if KEPT.fullmatch(key)}
    ended = kept.get("status") in ("completed", "error")
    is_result = ended or kept.get("type") == "tool_result" or "tool" in kept
    for key in ("content", "output", "error") if is_result else ():
        if key in kept:
            kept[key] = "[what the tool said]"
    if kept.get("type") == "system":
        kept.pop("message", None)
    return kept
