"""An ACP agent that asks leave for each call in its argument, and makes a file for each yes."""

import asyncio
import json
import sys
from functools import cached_property
from pathlib import Path

import acp
from acp import schema

KINDS = ("allow_always", "allow_once", "reject_once")
OPTIONS = [schema.PermissionOption(option_id=kind, name=kind, kind=kind) for kind in KINDS]


def chunk(words):
    text = schema.TextContentBlock(type="text", text=words)
    return schema.AgentMessageChunk(session_update="agent_message_chunk", content=text)


class Agent:
    loaded = False

    @cached_property
    def calls(self):
        return iter(json.loads(sys.argv[1]).items())

    def on_connect(self, client):
        self.client = client

    async def initialize(self, protocol_version, **_):
        return schema.InitializeResponse(protocol_version=protocol_version)

    async def new_session(self, cwd, **_):
        if sys.argv[1] == "logged-out":
            raise acp.RequestError.auth_required()
        return schema.NewSessionResponse(session_id="one")

    async def load_session(self, session_id, **_):
        self.loaded = session_id == "one"
        await self.client.session_update(session_id, chunk("Old news."))
        return schema.LoadSessionResponse()

    async def prompt(self, session_id, prompt, **_):
        if self.loaded:
            Path("loaded").touch()
        for name, call in self.calls:
            started = schema.ToolCallStart(
                session_update="tool_call", tool_call_id=name, title=name, **call
            )
            await self.client.session_update(session_id, started)
            asked = schema.ToolCallUpdate(tool_call_id=name)
            answer = await self.client.request_permission(
                session_id=session_id, tool_call=asked, options=OPTIONS
            )
            if allowed := answer.outcome.option_id == "allow_once":
                Path(name).touch()
            status = "completed" if allowed else "failed"
            ended = schema.ToolCallProgress(
                session_update="tool_call_update", tool_call_id=name, status=status
            )
            await self.client.session_update(session_id, ended)
            if not allowed:  # as OpenCode does
                return schema.PromptResponse(stop_reason="end_turn")
        for words in ("All ", "done."):
            await self.client.session_update(session_id, chunk(words))
        usage = schema.Usage(total_tokens=130, input_tokens=120, output_tokens=10)
        return schema.PromptResponse(stop_reason="end_turn", usage=usage)

    async def cancel(self, **_):
        pass


asyncio.run(acp.run_agent(Agent()))
