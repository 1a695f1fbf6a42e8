"""Lists objects for a report, so that one which cannot be read does not hide the others."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from msgspec import Raw, Struct

from nvlink_webhook.kube._api import Api, decode
from nvlink_webhook.kube.resources import Selection
from nvlink_webhook.model._findings import Finding
from nvlink_webhook.model._text import printable
from nvlink_webhook.model.codes import Code

T = TypeVar("T")


class _Identity(Struct):
    name: str = ""
    namespace: str = ""


class _Identified(Struct):
    metadata: _Identity


@dataclass
class ReportReader:
    """Lists objects, and leaves out with a finding each one that cannot be read."""

    findings: list[Finding] = field(default_factory=list)
    """A finding for each object that was left out."""

    async def items(self, api: Api, selection: Selection, shape: type[T]) -> list[T]:
        return await self.each(api, selection, lambda raw: decode(raw, shape))

    async def each(self, api: Api, selection: Selection, read: Callable[[Raw], T]) -> list[T]:
        """What `read` returns for each object on which it does not fail."""
        found = []
        async for raw in api.raw_items(selection):
            try:
                found.append(read(raw))
            except Exception as error:  # whatever a tenant's object provokes, the report goes on
                identity = decode(raw, _Identified).metadata
                path = filter(None, (selection.resource.plural, identity.namespace, identity.name))
                self.findings.append(unreadable_object("/".join(path), error))
        return found


def unreadable_object(subject: str, cause: Exception) -> Finding:
    message = f"it cannot be read, so this report leaves it out: {printable(str(cause)[:300])}"
    return Finding("warning", Code.UNREADABLE_OBJECT, subject, message, "look at it with kubectl; correct or delete it")
