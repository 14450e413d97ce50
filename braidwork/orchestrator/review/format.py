"""Formats statuses, times and costs, so that every view shows them the same way."""

from braidwork.core.text import few, plural
from braidwork.core.usage import Usage
from braidwork.orchestrator.scheduling.facts import Verification
from braidwork.orchestrator.storage.report import Report, Tests

STYLES = {
    **dict.fromkeys(("merged", "done"), "green"),
    **dict.fromkeys(("failed", "conflict", "check_failed", "rejected"), "red"),
    **dict.fromkeys(("empty", "skipped", "stopped", "partial", "waiting", "pending"), "yellow"),
    "dropped": "yellow",
    **dict.fromkeys(("running", "queued"), "cyan"),
}


def duration(seconds: float) -> str:
    for unit, size in (("h", 3600), ("min", 60)):
        if seconds >= size:
            return f"{round(seconds / size, 1):g} {unit}"
    return f"{round(seconds, 1):g} s"


def clock(seconds: float) -> str:
    minutes, seconds = divmod(max(int(seconds), 0), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{seconds:02}" if hours else f"{minutes}:{seconds:02}"


def rounded(count: int) -> str:
    """Round a count to three significant digits, as in 12.3k."""
    short = float(f"{count:.3g}")
    for unit, size in (("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if short >= size:
            return f"{short / size:g}{unit}"
    return str(count)


def dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 0.1 else f"${amount:.4f}"


def cost(usage: Usage) -> str:
    if not usage.tokens:
        return "no model was used"
    amount = "price unknown" if usage.cost_usd is None else dollars(usage.cost_usd)
    cached = f", {usage.cache_hit_rate:.0%} of input from cache" if usage.cache_hit_rate else ""
    estimated = ", partly estimated" if usage.estimated else ""
    return f"{amount} ({usage.tokens:,} tokens{cached}{estimated})"


def price(usage: Usage) -> str:
    """Format usage briefly: in dollars if the cost is known, or else in tokens."""
    if usage.cost_usd:
        return dollars(usage.cost_usd)
    return f"{rounded(usage.tokens)} tokens" if usage.tokens else ""


def ruling(verdict: Verification) -> tuple[str, str]:
    """A verifier's verdict in a word or two, and its colour."""
    if verdict.met is None:
        return "unverified", "yellow"
    return ("met", "green") if verdict.met else ("not met", "red")


def tally(report: Report) -> str:
    done = sum(task.done for task in report.tasks)
    counted = sum(task.status != "dropped" for task in report.tasks)
    return f"{done:,} of {plural(counted, 'task')} done"


def verdict(report: Report) -> str:
    if report.check == "unchecked":
        return "unchecked"
    return f"the check {report.check}" + (f" ({counts(report.tests)})" if report.tests else "")


def counts(tests: Tests) -> str:
    numbers = {"failed": tests.failed, "skipped": tests.skipped}
    others = [f"{number:,} {word}" for word, number in numbers.items() if number]
    return ", ".join([f"{plural(tests.passed, 'test')} passed", *others])


def acceptance(report: Report) -> str:
    """What the target has of the run, or nothing if it has none of it."""
    target = report.target or "HEAD"
    without = f", with {few(report.left_out)} left out" if report.left_out else ""
    if report.accepted:
        return f"Accepted into {target} at {report.accepted[:8]}{without}."
    return f"It was accepted into {target} earlier{without}." if without else ""
