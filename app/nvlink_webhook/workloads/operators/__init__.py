"""One module for each operator. It holds all that we know of that operator, as `OPERATOR`."""

import importlib

from nvlink_webhook.workloads.interface import Operator


def load(*modules: str) -> tuple[Operator, ...]:
    return tuple(importlib.import_module(f"{__name__}.{module}").OPERATOR for module in modules)
