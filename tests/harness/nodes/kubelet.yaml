apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration

# In a user namespace it may change no cgroup, sysctl or OOM score.
featureGates: {KubeletInUserNamespace: true}
cgroupsPerQOS: false
enforceNodeAllocatable: []
oomScoreAdj: 0
failSwapOn: false
localStorageCapacityIsolation: false
makeIPTablesUtilChains: false

# The nodes share the machine's memory, and there is no registry from which to get an image back.
evictionHard: {memory.available: "0%"}
imageGCHighThresholdPercent: 100

# No name server runs. Without an address for one, each Pod would get a Warning Event.
clusterDNS: [198.51.100.10]
resolvConf: ""

# The API server fetches logs. Nothing outside the tests' own network can reach the port.
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}

# The Lease is renewed four times in its duration, and a failed prepare is tried again at the next sync.
nodeLeaseDurationSeconds: 12
syncFrequency: 10s
