"""How pages and parcels are written down."""

import json
from typing import TypeVar

import pydantic

from braidwork.core.errors import UserError

Document = TypeVar("Document", bound=pydantic.BaseModel)


def encode(document: pydantic.BaseModel) -> str:
    # The standard library's encoder, because pydantic's refuses names that are not UTF-8.
    return json.dumps(document.model_dump())


def decode(kind: type[Document], data: bytes) -> Document:
    try:
        return kind.model_validate(json.loads(data), extra="forbid")
    except ValueError as error:
        cause = "The remote has a record of this run that this braidwork cannot read."
        raise UserError(cause, hint="Use the same version on every machine.") from error
