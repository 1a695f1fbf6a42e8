"""A Kubernetes Event: a finding, and the object on which it is posted."""

from dataclasses import dataclass
from typing import Protocol

from nvlink_webhook.model import names
from nvlink_webhook.model._findings import Finding
from nvlink_webhook.model.codes import Code
from nvlink_webhook.model.objects import ComputeDomain


class _Identified(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def uid(self) -> str: ...


@dataclass(frozen=True, slots=True)
class Subject:
    """A reference to the object that an Event or a write is about."""

    api_version: str
    kind: str
    name: str
    uid: str

    @classmethod
    def domain(cls, name: str, uid: str) -> "Subject":
        return cls(names.DOMAIN_API_VERSION, "ComputeDomain", name, uid)

    @classmethod
    def pod(cls, pod: _Identified) -> "Subject":
        return cls("v1", "Pod", pod.name, pod.uid)

    @classmethod
    def of(cls, domain: ComputeDomain) -> "Subject":
        return cls.domain(domain.metadata.name, domain.metadata.uid)


@dataclass(frozen=True, slots=True)
class Event:
    """What `Recorder.post` turns into a log line and a Kubernetes Event."""

    about: Subject
    finding: Finding
    topic: str = ""
    """What tells apart Events with the same subject and reason.

    An Event about a lasting condition is posted once, and again only if its subject, reason or topic changes.
    """

    @property
    def reason(self) -> Code:
        return self.finding.code

    @property
    def message(self) -> str:
        return str(self.finding)

    @property
    def warning(self) -> bool:
        return self.finding.severity != "info"

    @property
    def key(self) -> tuple[str, str, str]:
        return (self.about.uid, self.reason, self.topic)
