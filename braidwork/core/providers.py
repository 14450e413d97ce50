"""The registry of model providers: each one's SDK client, price list and key variables.

It is in `core` because workspaces read it too, to keep every key out of a task's commands.
"""

import os
import re
from dataclasses import dataclass, replace
from typing import Literal


@dataclass(frozen=True)
class Provider:
    sdk: Literal["anthropic", "openai"]
    client: str
    """The SDK's client class."""
    prices: str
    """Its id in the genai-prices list."""
    otel_name: str
    address: str
    """The variable that holds its base URL."""
    keys: tuple[str, ...]
    cloud_keys: tuple[str, ...] = ()
    """Credentials that are for a whole cloud, and not only for its models."""
    needs: str | None = None
    """A module that its client imports. The extra with the provider's name installs it."""
    route: Literal["responses", "chat"] | None = None
    """Which of OpenAI's APIs it uses. By default, that depends on the server."""


_OPENAI = Provider(
    "openai",
    "AsyncOpenAI",
    prices="openai",
    otel_name="openai",
    address="OPENAI_BASE_URL",
    keys=("OPENAI_API_KEY",),
)
PROVIDERS = {
    "anthropic": Provider(
        "anthropic",
        "AsyncAnthropic",
        prices="anthropic",
        otel_name="anthropic",
        address="ANTHROPIC_BASE_URL",
        keys=("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
    ),
    "bedrock": Provider(
        "anthropic",
        "AsyncAnthropicBedrock",
        prices="aws",
        otel_name="aws.bedrock",
        address="ANTHROPIC_BEDROCK_BASE_URL",
        keys=("AWS_BEARER_TOKEN_BEDROCK",),
        cloud_keys=("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"),
        needs="boto3",
    ),
    "vertex": Provider(
        "anthropic",
        "AsyncAnthropicVertex",
        prices="google",
        otel_name="gcp.vertex_ai",
        address="ANTHROPIC_VERTEX_BASE_URL",
        keys=(),
        cloud_keys=("GOOGLE_APPLICATION_CREDENTIALS", "CLOUDSDK_AUTH_ACCESS_TOKEN"),
        needs="google.auth",
    ),
    "foundry": Provider(
        "anthropic",
        "AsyncAnthropicFoundry",
        prices="azure",
        otel_name="anthropic",
        address="ANTHROPIC_FOUNDRY_BASE_URL",
        keys=("ANTHROPIC_FOUNDRY_API_KEY", "ANTHROPIC_FOUNDRY_AUTH_TOKEN"),
    ),
    "openai": _OPENAI,
    "openai-responses": replace(_OPENAI, route="responses"),
    "openai-chat": replace(_OPENAI, route="chat"),
    "azure": Provider(
        "openai",
        "AsyncOpenAI",
        prices="azure",
        otel_name="azure.ai.openai",
        address="AZURE_OPENAI_ENDPOINT",
        keys=("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"),
        route="responses",
    ),
}
_VENDOR_SECRET = re.compile(
    r"(ANTHROPIC|OPENAI|AZURE_OPENAI|CLAUDE_CODE|CODEX)_\w*(KEY|TOKEN|SECRET|HEADERS|PASSPHRASE)"
)
"""Matches what the vendors' own programs read, beyond the keys above."""
_withheld = {key for provider in PROVIDERS.values() for key in provider.keys}


def withhold_cloud_keys(provider: Provider) -> None:
    """Treat a cloud's credentials as model keys from now on. Until then, tests may use them."""
    _withheld.update(provider.cloud_keys)


def environment_without_keys() -> dict[str, str]:
    return {
        name: value
        for name, value in os.environ.items()
        if name not in _withheld and not _VENDOR_SECRET.fullmatch(name)
    }
