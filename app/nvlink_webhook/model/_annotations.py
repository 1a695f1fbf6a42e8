"""The annotations that a user may put on a Pod for us."""

from nvlink_webhook.model import names

SEGMENT_ANNOTATION = "nvlink-webhook.io/segment-size"
GANG_SIZE_ANNOTATION = "nvlink-webhook.io/gang-size"
POD_ANNOTATIONS = (
    names.INDEX_ANNOTATION,
    names.GROUP_ANNOTATION,
    names.CLIQUE_ANNOTATION,
    names.CHANNELS_ANNOTATION,
    SEGMENT_ANNOTATION,
    GANG_SIZE_ANNOTATION,
)
