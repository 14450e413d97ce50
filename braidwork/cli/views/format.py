"""How statuses, times and costs are put, the same in every view."""

from braidwork.core.usage import Usage

STYLES = {
    **dict.fromkeys(("merged", "done"), "green"),
    **dict.fromkeys(("failed", "conflict", "check_failed"), "red"),
    **dict.fromkeys(("empty", "skipped", "stopped", "partial", "waiting", "pending"), "yellow"),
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
    """To three digits, as in 12.3k."""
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
    price = "price unknown" if usage.cost_usd is None else dollars(usage.cost_usd)
    cached = f", {usage.cache_hit_rate:.0%} of input from cache" if usage.cache_hit_rate else ""
    return f"{price} ({usage.tokens:,} tokens{cached}{', partly estimated' * usage.estimated})"
