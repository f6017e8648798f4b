apiVersion: v1
kind: Namespace
metadata: { name: kueue-system, labels: { queued: "true" } }
---
apiVersion: v1
kind: Secret
metadata: { name: kueue-webhook-server-cert, namespace: kueue-system }
---
apiVersion: v1
kind: Service
metadata: { name: kueue-webhook-service, namespace: kueue-system }
spec: { type: ExternalName, externalName: localhost }
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: { name: kueue-mutating-webhook-configuration }
webhooks:
  - name: mpod.kb.io
    admissionReviewVersions: [v1]
    sideEffects: None
    namespaceSelector: { matchLabels: { queued: "true" } }
    clientConfig:
      service: { name: kueue-webhook-service, namespace: kueue-system, port: 9444, path: /mutate--v1-pod }
    rules:
      - { apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods] }
  - name: mpytorchjob.kb.io
    admissionReviewVersions: [v1]
    sideEffects: None
    namespaceSelector: { matchLabels: { queued: "true" } }
    clientConfig:
      service: { name: kueue-webhook-service, namespace: kueue-system, port: 9444, path: /mutate-kubeflow-org-v1-pytorchjob }
    rules:
      - { apiGroups: [kubeflow.org], apiVersions: [v1], operations: [CREATE], resources: [pytorchjobs] }
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: { name: kueue-validating-webhook-configuration }
webhooks:
  - name: vpod.kb.io
    admissionReviewVersions: [v1]
    sideEffects: None
    namespaceSelector: { matchLabels: { queued: "true" } }
    clientConfig:
      service: { name: kueue-webhook-service, namespace: kueue-system, port: 9444, path: /validate--v1-pod }
    rules:
      - { apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods] }
  - name: vpytorchjob.kb.io
    admissionReviewVersions: [v1]
    sideEffects: None
    namespaceSelector: { matchLabels: { queued: "true" } }
    clientConfig:
      service: { name: kueue-webhook-service, namespace: kueue-system, port: 9444, path: /validate-kubeflow-org-v1-pytorchjob }
    rules:
      - { apiGroups: [kubeflow.org], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pytorchjobs] }
