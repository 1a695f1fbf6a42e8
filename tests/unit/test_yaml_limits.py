"""The limits on YAML at their exact bounds, for a workload config and for a manifest."""

import pytest

from nvlink_webhook.config.documents import DocumentError, Limits, compose_yaml
from nvlink_webhook.config.values import YamlReader

LIMITS = Limits(characters=1000, depth=3, nodes=10)
DEEP = "nested more than 3 levels deep"
LARGE = "more than 10 values once aliases are expanded"
CIRCULAR = "an alias refers to the value that holds it"


def fault(read):
    try:
        read()
    except DocumentError as error:
        return str(error).partition(": ")[2]
    return None


@pytest.mark.parametrize(
    ("text", "as_config", "as_manifest"),
    [
        ("[[[x]]]", None, None),
        ("[[[[x]]]]", DEEP, DEEP),
        ("[&a [[]], *a]", None, None),
        ("[&a [[]], [*a]]", DEEP, DEEP),
        ("[[[]], &a [], [*a]]", None, None),
        ("[&a [[], &b x], [*a]]", DEEP, DEEP),
        ("&a [[*a]]", CIRCULAR, CIRCULAR),
        ("[1, 2, 3, 4, 5, 6, 7, 8, 9]", None, None),
        ("[1, 2, 3, 4, 5, 6, 7, 8, 9, 10]", LARGE, None),
        ("[&a [1, 2, 3, 4], *a, *a]", LARGE, None),
        ("[&a [1, 2, 3, 4], *a, *a, &b x, *b]", LARGE, LARGE),
        ("[&a [1, 2, 3, 4], *a, *a]\n---\n[&b x, *b]", LARGE, LARGE),
    ],
)
def test_a_config_counts_every_value_and_a_manifest_only_the_aliased(text, as_config, as_manifest):
    assert fault(lambda: compose_yaml(text, LIMITS)) == as_config
    assert fault(lambda: list(YamlReader(LIMITS).documents(text))) == as_manifest


def test_in_a_manifest_an_inner_anchor_takes_the_name_of_an_outer_one():
    assert YamlReader(LIMITS).only_document("[&a [&a x, *a], [[*a]]]") == [["x", "x"], [["x"]]]
