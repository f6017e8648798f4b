# What propeller needs for itself. What the plugin needs comes from config/rbac.yaml.
apiVersion: v1
kind: Namespace
metadata: { name: flyte }
---
apiVersion: v1
kind: ServiceAccount
metadata: { name: flytepropeller, namespace: flyte }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: flytepropeller }
rules:
  - { apiGroups: [flyte.lyft.com], resources: ["*"], verbs: ["*"] }
  - { apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [create] }
  - { apiGroups: [""], resources: [podtemplates, namespaces], verbs: [list, watch] }
  - { apiGroups: [""], resources: [events], verbs: [create, patch] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: flytepropeller }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: flytepropeller }
subjects: [{ kind: ServiceAccount, name: flytepropeller, namespace: flyte }]
