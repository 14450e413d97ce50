"""The review page with its buttons, for one person on this machine."""

import hashlib
import secrets
import socket
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from functools import partial

import anyio
import anyio.to_thread
import pydantic
import uvicorn
from anyio.abc import TaskGroup, TaskStatus
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from braidwork.agents.bridge import Bridge
from braidwork.cli.commands.accept import resolutions
from braidwork.cli.options import Common
from braidwork.cli.terminal.console import safe, show, show_json
from braidwork.cli.terminal.signals import interruptible
from braidwork.cli.views.progress import ProgressLines
from braidwork.cli.views.review.page import policy, render
from braidwork.core.context import RunScope
from braidwork.core.errors import BraidworkError, UserError
from braidwork.core.redaction import Redactor
from braidwork.core.text import plural
from braidwork.orchestrator.accept import Accepted, selection_for
from braidwork.orchestrator.backend import Observer
from braidwork.orchestrator.review.review import review_of
from braidwork.orchestrator.run import Run

LOOPBACK = "127.0.0.1"
HEADERS = {
    "Content-Security-Policy": f"{policy(served=True)}; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
Handler = Callable[[bytes], Awaitable[Response]]


async def serve_review(run: Run, common: Common) -> None:
    """Serves until Ctrl-C, which also stops the run if it is going on from here."""
    with socket.create_server((LOOPBACK, 0)) as listener:
        gate = _Gate(listener.getsockname()[1], secrets.token_urlsafe(24))
        async with (
            interruptible("Stopping.") as interrupt,
            RunScope() as tree,
            Bridge(tree) as bridge,
            anyio.create_task_group() as group,
        ):
            actions = _Actions(run, group)
            app = _app(actions, gate, bridge)
            server = uvicorn.Server(uvicorn.Config(app, lifespan="off", ws="none", log_config=None))
            group.start_soon(bridge.run_on_asyncio, server.serve([listener]))
            if common.as_json:
                show_json({"run": run.id, "url": gate.url}, indent=None)
            else:
                show(gate.url)
            show(f"Open that to review run {run.id}. Ctrl-C ends the server.", stderr=True)
            with interrupt.scope:
                await anyio.sleep_forever()
            actions.close()
            server.should_exit = True


@dataclass(frozen=True)
class _Gate:
    port: int
    token: str

    @property
    def url(self) -> str:
        return f"http://{LOOPBACK}:{self.port}/?token={self.token}"

    def admits(self, request: Request) -> bool:
        """The token keeps out other users; Host, a rebound DNS name; Origin, other pages."""
        host, origin = request.headers.get("host"), request.headers.get("origin")
        token = request.query_params.get("token", "")
        return (
            host in (f"{LOOPBACK}:{self.port}", f"localhost:{self.port}")
            and (origin == f"http://{host}" or (origin is None and request.method != "POST"))
            and secrets.compare_digest(token.encode(), self.token.encode())
        )


class _Accept(pydantic.BaseModel, extra="forbid"):
    head: str
    without: list[str] = []
    squash: bool = False
    confirmed: str | None = None
    """The digest of the resolved conflicts that were shown. None if there is nobody to ask."""

    async def confirm(self, proposal: Accepted) -> None:
        shown = ascii((proposal.old, proposal.left_out, proposal.conflicts))
        if self.confirmed not in (None, digest := hashlib.sha256(shown.encode()).hexdigest()):
            raise _Unconfirmed(proposal, digest)


@dataclass
class _Unconfirmed(Exception):
    proposal: Accepted
    digest: str


class _Change(pydantic.BaseModel, extra="forbid"):
    task: str
    comment: str = ""


class _Answer(pydantic.BaseModel, extra="forbid"):
    question: int
    approved: bool


@dataclass
class _Actions:
    run: Run
    group: TaskGroup
    """Owns the run while it is resumed from here."""
    _scopes: list[anyio.CancelScope] = field(default_factory=list)
    _closed: bool = False

    def close(self) -> None:
        """Stop what is under way. A run saves its work, and can be resumed."""
        self._closed = True
        for scope in self._scopes:
            scope.cancel()

    def _new_scope(self) -> anyio.CancelScope:
        self._scopes.append(scope := anyio.CancelScope())
        if self._closed:
            scope.cancel()
        return scope

    async def page(self, body: bytes) -> Response:
        review = await review_of(self.run.stored)
        return HTMLResponse(await anyio.to_thread.run_sync(partial(render, review, served=True)))

    async def state(self, body: bytes) -> Response:
        """The page asks for this every moment, and is read again when `version` has changed."""
        stored, journal = self.run.stored, self.run.stored.journal
        refs = stored.names.branch_ref, f"refs/heads/{journal.header.target or ''}"
        tips = await stored.repo.git("for-each-ref", *refs)
        stand = journal.length, journal.open_questions(), journal.header, stored.live, tips
        return JSONResponse({"version": hashlib.sha256(ascii(stand).encode()).hexdigest()})

    async def preview(self, body: bytes) -> Response:
        """What Accept would bring in and leave out, from the same code that will do it."""
        chosen = await selection_for(self.run.stored, _Accept.model_validate_json(body).without)
        return JSONResponse(
            {"kept": list(chosen.kept), "leftOut": chosen.left_out, "removed": chosen.removed}
        )

    async def accept(self, body: bytes) -> Response:
        asked = _Accept.model_validate_json(body)
        try:
            with self._new_scope() as scope:
                done = await self.run.accept_reviewed(
                    asked.head, asked.without, asked.squash, asked.confirm
                )
        except _Unconfirmed as pending:
            question = "Nothing was changed yet. To go ahead, press Accept again."
            response = _say("\n".join([*resolutions(pending.proposal), question]), 428)
            response.headers["Braidwork-Confirm"] = pending.digest
            return response
        if scope.cancelled_caught:
            raise UserError("The review was stopped.", hint="Run `braidwork accept`.")
        target = done.target or "HEAD"
        if done.old == done.new:
            return _say(f"{target} already has this work.")
        left_out = f" Left out: {', '.join(done.left_out)}." if done.left_out else ""
        removed = f" Taken out again: {', '.join(done.removed)}." if done.removed else ""
        tasks = plural(len(done.tasks), "task")
        outcome = f"{target} got {tasks}, and is now at {done.new[:8]}.{left_out}{removed}"
        return _say("\n".join([outcome, *resolutions(done)]))

    async def send_back(self, body: bytes) -> Response:
        asked, before = _Change.model_validate_json(body), self.run.stored.state().tasks
        report = await self.run.tell(asked.task, asked.comment)
        task = next((one.id for one in report.tasks if one.id not in before), asked.task)
        return await self._go_on(f"Your comment is saved for {task}")

    async def drop(self, body: bytes) -> Response:
        await self.run.drop(task := _Change.model_validate_json(body).task)
        return await self._go_on(f"{task} is dropped")

    async def answer(self, body: bytes) -> Response:
        asked = _Answer.model_validate_json(body)
        for question in self.run.stored.journal.open_questions():
            if question.number == asked.question:
                self.run.answer(question, asked.approved)
                return await self._go_on("Approved" if asked.approved else "Denied")
        raise UserError("That question has been answered already.")

    async def _go_on(self, done: str) -> Response:
        """Resume a run that had ended, if it now has something to do."""
        stored = self.run.stored
        if not stored.live and stored.state().unfinished:
            try:
                await self.group.start(self._resume)
            except UserError as obstacle:  # such as a missing key
                resume = f"Then run `braidwork resume {self.run.id}`."
                return _say(f"{done}, but the run cannot go on yet. {obstacle} {resume}")
        return _say(f"{done}.")

    async def _resume(self, task_status: TaskStatus[None]) -> None:
        progress, has_started = ProgressLines(self.run.stored.redactor), False

        def on_start() -> None:
            nonlocal has_started
            has_started = True
            task_status.started()

        try:
            observer = Observer(progress, on_start, attended=True, is_leaving=lambda: True)
            await self.run.attend(replace(observer, interrupt=self._new_scope()))
        except BraidworkError as error:
            if not has_started:
                raise
            _say(str(error))  # the request has been answered, and the server must stay up


def _app(actions: _Actions, gate: _Gate, bridge: Bridge) -> Starlette:
    def route(method: str, path: str, handler: Handler) -> Route:
        async def endpoint(request: Request) -> Response:
            if gate.admits(request):
                # Uvicorn is on the bridge's asyncio loop; the run and its journal stay on ours.
                response = await bridge.run_on_host(partial(_answer, handler, await request.body()))
            else:
                response = PlainTextResponse("Open the address that `review --serve` printed.", 403)
            response.headers.update(HEADERS)
            return response

        return Route(path, endpoint, methods=[method])

    return Starlette(
        routes=[
            route("GET", "/", actions.page),
            route("GET", "/state", actions.state),
            route("POST", "/accept", actions.accept),
            route("POST", "/preview", actions.preview),
            route("POST", "/send-back", actions.send_back),
            route("POST", "/drop", actions.drop),
            route("POST", "/answer", actions.answer),
        ]
    )


async def _answer(handler: Handler, body: bytes) -> Response:
    try:
        return await handler(body)
    except pydantic.ValidationError:
        return _say("That is not a request that the page makes. Reload the page.", 400)
    except (BraidworkError, OSError) as error:
        return _say(str(error), 409)


def _say(message: str, status: int = 200) -> Response:
    """To the page, and to the terminal, where it outlasts the page."""
    message = safe(Redactor(()).text(message))
    show(message, stderr=True)
    return PlainTextResponse(message, status)
