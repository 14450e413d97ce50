"""A chat inside FastAPI. The reply is streamed, and a client that leaves cancels its run.

pip install fastapi uvicorn
uvicorn --app-dir examples chat_server:app
curl -N -X POST 'http://127.0.0.1:8000/chats/1?message=Hello'
"""

from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import Depends, FastAPI
from fastapi.responses import StreamingResponse

from braidwork import Agent, Budget, Live, Result, start
from braidwork.testing import ScriptedModel

model = ScriptedModel(lambda request: ["That is message ", f"{len(request.messages)}."])
assistant = Agent("assistant", model=model)
chats: dict[str, Result] = {}
app = FastAPI()


async def next_turn(chat: str, message: str) -> AsyncIterator[Live]:
    """FastAPI holds this open while it sends the response. Leaving the block cancels the run."""
    last = chats.get(chat, Result(last_worker=assistant))
    budget = Budget(tokens=100_000, seconds=120)
    async with start(last.last_worker, message, history=last.history, budget=budget) as live:
        yield live
    chats[chat] = await live.result()


@app.post("/chats/{chat}")
async def reply(live: Annotated[Live, Depends(next_turn)]) -> StreamingResponse:
    return StreamingResponse(live.text(), media_type="text/plain")
