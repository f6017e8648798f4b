apiVersion: v1
kind: Namespace
metadata: { name: kubeflow }
---
apiVersion: v1
kind: Secret
metadata: { name: training-operator-webhook-cert, namespace: kubeflow }
---
apiVersion: v1
kind: Service
metadata: { name: training-operator, namespace: kubeflow }
spec: { type: ExternalName, externalName: localhost }
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: { name: validator.training-operator.kubeflow.org }
webhooks:
  - name: validator.pytorchjob.training-operator.kubeflow.org
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig:
      service: { name: training-operator, namespace: kubeflow, port: 9443, path: /validate-kubeflow-org-v1-pytorchjob }
    rules:
      - { apiGroups: [kubeflow.org], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pytorchjobs] }
---
# Enough of Volcano's kind for the operator to write one. No Volcano scheduler runs, so none is ever admitted.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: { name: podgroups.scheduling.volcano.sh }
spec:
  group: scheduling.volcano.sh
  scope: Namespaced
  names: { kind: PodGroup, plural: podgroups }
  versions:
    - name: v1beta1
      served: true
      storage: true
      schema:
        openAPIV3Schema: { type: object, x-kubernetes-preserve-unknown-fields: true }
