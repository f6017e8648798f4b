apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
cgroupDriver: cgroupfs
cgroupRoot: /{{.Cgroup}}
# Flyte copies a request to the limit, and a few small requests must add up to the whole machine.
cpuCFSQuota: false
failSwapOn: false
maxPods: 250
makeIPTablesUtilChains: false
clusterDNS: [{{.Address}}]
clusterDomain: cluster.local
resolvConf: ""
authentication: { anonymous: { enabled: true }, webhook: { enabled: false } }
authorization: { mode: AlwaysAllow }
evictionHard: { memory.available: 100Mi }
imageGCHighThresholdPercent: 100
nodeStatusUpdateFrequency: 2s
# An MPIJob's list of hosts is a ConfigMap, which reaches the launcher at this pace.
syncFrequency: 5s
podLogsDir: {{.Logs}}/pods
volumePluginDir: {{.State}}/volume-plugins
