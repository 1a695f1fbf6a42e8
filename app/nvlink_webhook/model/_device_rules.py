"""Views of the objects by which an administrator governs DRA devices."""

from nvlink_webhook.model._taints import Taint
from nvlink_webhook.model.objects import Object, View


class _ClassSpec(View, frozen=True):
    extended_resource_name: str | None = None


class DeviceClass(Object, frozen=True):
    spec: _ClassSpec = _ClassSpec()


class _DeviceSelector(View, frozen=True):
    driver: str | None = None
    pool: str | None = None
    device: str | None = None
    device_class_name: str | None = None
    selectors: tuple[View, ...] | None = None


class _RuleSpec(View, frozen=True):
    device_selector: _DeviceSelector | None = None
    taint: Taint = Taint()


class DeviceTaintRule(Object, frozen=True):
    spec: _RuleSpec = _RuleSpec()
