# The least that the plugins need, beyond what propeller needs for itself. The flyte-core chart's role already
# covers it. Drop mpijobs if elastic-mpi is not enabled.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: flyte-elastic
rules:
  # Run single-node tasks, follow a job's pods, and remove lost and leftover ones.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, create, patch, delete]
  # Optional. Read the traceback of a container that crashed without an error file.
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  # Optional. Learn why a pod cannot be created, and tell of a node that a task avoids.
  - apiGroups: [""]
    resources: [events]
    verbs: [list, create, patch]
  # Optional. Keep the runtime's token out of the pods' specs, which snapshots need. It reads no Secret.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  # Run a job without the operator. The PodGroup is only for the option queue.
  - apiGroups: [""]
    resources: [podtemplates]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [services]
    verbs: [create]
  - apiGroups: [scheduling.volcano.sh]
    resources: [podgroups]
    verbs: [create, delete]
  # Run a job with the operator.
  - apiGroups: [kubeflow.org]
    resources: [pytorchjobs, mpijobs]
    verbs: [get, list, watch, create, patch, delete]
  # End a job without deleting it, which would delete its logs.
  - apiGroups: [kubeflow.org]
    resources: [pytorchjobs/status, mpijobs/status]
    verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: flyte-elastic
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: flyte-elastic
subjects:
  - kind: ServiceAccount
    name: flytepropeller
    namespace: flyte
