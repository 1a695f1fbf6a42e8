"""llm-d. It runs a model's prefill and decode as plain LeaderWorkerSets or Deployments, with one label in common."""

from nvlink_webhook.workloads.interface import GangRule, Operator

MODEL_LABEL = "llm-d.ai/model"

OPERATOR = Operator(gang=GangRule("llmd", (MODEL_LABEL,), row="llm-d"))
