propeller:
  kube-config: {{.State}}/propeller.kubeconfig
  create-flyteworkflow-crd: true
  enable-admin-launcher: false
  rawoutput-prefix: file://bucket/raw
plugins:
  k8s:
    default-cpus: 10m
    default-memory: 1500Mi
    image-pull-backoff-grace-period: 10s
  logs:
    kubernetes-enabled: true
    kubernetes-template-uri: "logs://{{"{{.namespace}}/{{.podName}}/{{.containerId}}"}}"
# Pods work in this folder, where file://bucket is a relative path.
storage:
  type: stow
  container: bucket
  stow: { kind: local, config: { path: {{.State}}/data } }
event: { type: admin }
admin: { endpoint: "passthrough:///{{.Admin}}", insecure: true }
logger: { level: 3 }
