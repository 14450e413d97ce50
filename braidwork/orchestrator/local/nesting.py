"""Puts a run under another worker's budget, deadline, trace and approvals."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import replace

from braidwork.core.context import Context, RunScope
from braidwork.core.events import Event, Span
from braidwork.core.messages import ToolCall


@asynccontextmanager
async def root_context(
    on_event: Callable[[Event], None], parent: Context | None
) -> AsyncIterator[Context]:
    """The context to start a run from.

    The run's spans form a tree of their own, so that its stored trace is the same whether or not
    it has a parent. The parent gets a copy of each event, with that tree attached to its span.
    """
    if parent is None:
        async with RunScope(on_event=on_event) as scope:
            yield scope.root()
        return
    above = parent.span

    def attached(span: Span) -> Span:
        task_id = above.task_id or span.task_id  # an outer run counts spend by its own tasks
        return replace(span, parent_id=span.parent_id or above.span_id, task_id=task_id)

    def emit(event: Event) -> None:
        on_event(event)
        parent.emit(replace(event, span=attached(event.span)))

    async def approve(call: ToolCall, ctx: Context) -> bool:
        return await replace(ctx, tree=parent.tree, span=attached(ctx.span)).approve(call)

    approver = approve if parent.tree.approver else None
    async with replace(parent.tree, on_event=emit, approver=approver) as scope:
        root = scope.root()
        yield replace(root, account=parent.account, depth=parent.depth, deadline=parent.deadline)
