"""One stream of structured lines on stderr, for us and for our libraries."""

import logging
import sys
from contextvars import ContextVar
from typing import Literal

import structlog
from structlog.typing import EventDict, FilteringBoundLogger, Processor

LogLevel = Literal["debug", "info", "warning", "error"]
LogFormat = Literal["auto", "json", "console"]

log: FilteringBoundLogger = structlog.get_logger()

review_context: ContextVar[tuple[str, str]] = ContextVar("review")
"""The uid and namespace of the current review. Setting this is much cheaper than binding them with structlog."""


def _add_review(_logger: object, _method: str, line: EventDict) -> EventDict:
    if review := review_context.get(None):
        line["uid"], line["namespace"] = review
    return line


def configure(level: LogLevel, style: LogFormat) -> None:
    common: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        _add_review,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        # Keep tracebacks plain. Local variables in one could reveal a Pod's environment.
        structlog.processors.format_exc_info,
    ]
    renderer: Processor = structlog.processors.JSONRenderer()
    if style == "console" or (style == "auto" and sys.stderr.isatty()):
        renderer = structlog.dev.ConsoleRenderer(
            colors=sys.stderr.isatty(),
            repr_native_str=True,  # escapes the control characters in a user's text
            exception_formatter=structlog.dev.plain_traceback,
        )
    structlog.configure(
        processors=[*common, renderer],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
        cache_logger_on_first_use=True,
    )
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(processor=renderer, foreign_pre_chain=common))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
