"""What a run learns of a model from the requests that its server rejects."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from braidwork.agents.providers.errors import Failure
from braidwork.core.messages import Message, Part
from braidwork.core.model import Request

log = logging.getLogger("braidwork")
LEAST_CAP = 1024
_CAP = re.compile(r"max(imum)?[_ ](output[_ ]|completion[_ ]|new[_ ])?tokens|output tokens")
_UNWANTED = re.compile(
    r"unknown|unrecogni[sz]ed|unsupported|unexpected|not (support|permitted|allowed)|invalid value"
)
_EFFORT = re.compile(r"effort|output_config|not support thinking|think value")
_IMAGES = re.compile(r"image|multi-?modal|vision")
_STALE_THINKING = re.compile(r"invalid .?signature|invalid_encrypted_content|encrypted content for")


@dataclass
class Sent:
    """The parts of one request that it could do without."""

    cap: int
    effort: str | None
    messages: Sequence[Message] = ()
    fields: set[str] = field(default_factory=set)
    """The names of its optional fields."""
    thinking: set[str] = field(default_factory=set)
    """The signatures or ids of its thinking blocks."""


@dataclass
class Quirks:
    """Shared by all calls to one model. Each lesson makes a request smaller, so learning ends."""

    model: str
    cap: int | None = None
    unwanted_efforts: set[str] = field(default_factory=set)
    unwanted_fields: set[str] = field(default_factory=set)
    stale_thinking: set[str] = field(default_factory=set)
    rejects_images: bool = False

    def fit(self, request: Request) -> Request:
        """Leave out what tools showed to a model that takes no images. A task's own must fail."""
        if not self.rejects_images:
            return request
        messages = [
            Message(role=one["role"], parts=list(map(_unseen, one["parts"])))
            for one in request.messages
        ]
        return replace(request, messages=messages)

    def start(self, request: Request) -> Sent:
        cap = min(request.max_output_tokens, self.cap or request.max_output_tokens)
        effort = None if request.effort in self.unwanted_efforts else request.effort
        return Sent(cap, effort, request.messages)

    def learn(self, failure: Failure, sent: Sent) -> bool:
        """Return whether the request is worth sending again, without what was rejected."""
        said = failure.said
        if failure.is_over_rate_limit:
            return self._lower_cap(_cap_within_rate_limit(said, sent.cap))
        parts = (part for message in sent.messages for part in message["parts"])
        # llama.cpp says so with status 500.
        if (
            failure.status in (400, 404, 422, 500)
            and _IMAGES.search(said)
            and any("images" in part for part in parts)
        ):
            log.warning("%s rejects images, so those from tools are left out.", self.model)
            self.rejects_images = True
            return True
        if failure.status not in (400, 422) or failure.is_too_long:
            return False
        if sent.thinking and _STALE_THINKING.search(said):  # another account made it, say
            self.stale_thinking |= sent.thinking
            return True
        if sent.effort and _EFFORT.search(said):
            if sent.effort not in self.unwanted_efforts:
                log.warning("%s rejects effort %r, so none is sent.", self.model, sent.effort)
            self.unwanted_efforts.add(sent.effort)
            return True
        named = {name for name in sent.fields if re.search(rf"\b{re.escape(name.lower())}\b", said)}
        if named and _UNWANTED.search(said):
            self.unwanted_fields |= named
            return True
        return bool(_CAP.search(said)) and self._lower_cap(_cap_named_in(said, sent.cap))

    def _lower_cap(self, cap: int) -> bool:
        if cap >= LEAST_CAP:
            self.cap = min(cap, self.cap or cap)
        return cap >= LEAST_CAP


def _unseen(part: Part) -> Part:
    if part["type"] == "tool_result" and "images" in part:
        part = part.copy()
        del part["images"]
        part["text"] += "\n[You cannot see images, so they were left out.]"
    return part


def _cap_named_in(said: str, sent: int) -> int:
    """Servers word it in many ways, but their limit is the largest number below what was sent."""
    numbers = map(int, re.findall(r"(?<![\w-])\d{4,9}\b", re.sub(r"(?<=\d),(?=\d{3}\b)", "", said)))
    return max((number for number in numbers if number < sent), default=sent // 2)


def _cap_within_rate_limit(said: str, sent: int) -> int:
    """The cap counts toward a rate limit. Leave most of the limit to the input, which grows."""
    if not (found := re.search(r"limit:? (\d+), requested:? (\d+)", said)):
        return 0
    limit, requested = map(int, found.groups())
    return min(sent - max(requested - limit, 1), limit // 4, sent // 2)
