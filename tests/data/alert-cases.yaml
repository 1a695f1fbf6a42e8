# For each alert: series that must make it fire `after` some time and no sooner, and series that must keep it quiet.
# Values are in promtool's notation, one a minute: 1x9 is ten ones, and 0+1x9 counts from 0 to 9. Time starts at 0.
# The test adds the prefix nvlink_webhook_, and the labels of a replica of ours unless a series sets them itself.
NVLinkWebhookDown:
  after: 2
  firing:
    - {certificate_expiry_timestamp_seconds: 9000000x90, ready: '0x90'}
    - {certificate_expiry_timestamp_seconds: '0x90', ready: 1x90}
    - {'certificate_expiry_timestamp_seconds{namespace="other"}': 9000000x90, 'ready{namespace="other"}': 1x90}
  quiet:
    - {certificate_expiry_timestamp_seconds: 9000000x90, ready: 1x90, 'ready{instance="b"}': '0x90'}
NVLinkWebhookCrashing:
  after: 3
  firing:
    - {'decisions_total{reason="InternalError"}': 0 0 0 1x90}
  quiet:
    - {'decisions_total{reason="InternalError"}': '0x90', 'decisions_total{reason="Claimed"}': 0+1x90}
NVLinkWebhookNoLeader:
  after: 2
  firing:
    - {leader: '0x90', ready: 1x90}
    - {leader: 1x90, ready: '0x90'}
  quiet:
    - {leader: 1x90, ready: 1x90, 'leader{instance="b"}': '0x90'}
NVLinkWebhookCertificateExpiring:
  after: 60
  firing:
    - {certificate_expiry_timestamp_seconds: 1123200x90}  # 13 days
  quiet:
    - {certificate_expiry_timestamp_seconds: 1296000x90}  # 15 days
    - {certificate_expiry_timestamp_seconds: '0x90'}  # none is loaded yet
NVLinkWebhookCertificateRejected:
  after: 5
  firing:
    - {certificate_rejected: 1x90}
  quiet:
    - {certificate_rejected: '0x90'}
NVLinkWebhookCacheStale:
  after: 6
  firing:
    - {'cache_age_seconds{cache="pods"}': 0+60x90}
  quiet:
    - {'cache_age_seconds{cache="pods"}': 60x90}
NVLinkWebhookDomainMissing:
  after: 10
  firing:
    - {'domains{state="Missing"}': 1x90}
    - {'domains{state="Foreign"}': 1x90}
  quiet:
    - {'domains{state="Missing"}': '0x90', 'domains{state="Ready"}': 3x90}
NVLinkWebhookDrainBlocked:
  after: 60
  firing:
    - {pods_blocking_drain: 2x90}
  quiet:
    - {pods_blocking_drain: '0x90'}
NVLinkWebhookGPUsStranded:
  after: 60
  firing:
    - {stranded_gpus: 3x90, leader: 1x90}
    - {'stranded_gpus{namespace="team"}': 3x90, leader: 1x90}
  quiet:
    - {stranded_gpus: '0x90', leader: 1x90}
    - {'stranded_gpus{namespace="team"}': 3x90, 'leader{namespace="other"}': 1x90}
NVLinkWebhookGangSplit:
  after: 10
  firing:
    - {'gangs{state="Split"}': 1x90}
  quiet:
    - {'gangs{state="Split"}': '0x90', 'gangs{state="Spanning"}': 1x90}
NVLinkWebhookGangWithoutNVLink:
  after: 10
  firing:
    - {'gangs{state="NoNVLink"}': 1x90}
  quiet:
    - {'gangs{state="NoNVLink"}': '0x90', 'gangs{state="Whole"}': 1x90}
NVLinkWebhookImexMissing:
  after: 5
  firing:
    - {pods_without_imex: 1x90, leader: 1x90}
    - {'pods_without_imex{namespace="team"}': 1x90, leader: 1x90}
  quiet:
    - {pods_without_imex: '0x90', leader: 1x90}
    - {pods_without_imex: 1 1 0x88, leader: 1x90}
NVLinkWebhookGPUsHeldIdle:
  after: 15
  firing:
    - {held_idle_gpus: 8x90, leader: 1x90}
    - {'held_idle_gpus{namespace="team"}': 8x90, leader: 1x90}
  quiet:
    - {held_idle_gpus: '0x90', leader: 1x90}
NVLinkWebhookGatedPodsStuck:
  after: 5
  firing:
    - {gated_pods: 4x90, held_pods: 1x90, 'releases_total{result="pinned"}': 7x90}
    - {gated_pods: 4x90, held_pods: '0x90', 'releases_total{result="refused"}': 0+2x90}
  quiet:
    - {gated_pods: 4x90, held_pods: 4x90, 'gated_pods{instance="b"}': 4x90, 'held_pods{instance="b"}': '0x90'}
    - {gated_pods: 4x90, held_pods: '0x90', 'releases_total{result="pinned"}': 0+4x90}
NVLinkWebhookReleaseRefused:
  after: 11
  firing:
    - {'releases_total{result="refused"}': 0+2x90}
  quiet:
    - {'releases_total{result="refused"}': 0 1x90, 'releases_total{result="pinned"}': 0+4x90}
