# What a kubelet does with each pod when its device plugin has failed.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: { name: pod-reject }
spec:
  resourceRef: { apiGroup: v1, kind: Pod }
  selector:
    matchExpressions:
      - { key: .metadata.deletionTimestamp, operator: DoesNotExist }
      - { key: .status.phase, operator: In, values: [Pending] }
  next:
    statusTemplate: |
      phase: Failed
      reason: UnexpectedAdmissionError
      message: "Pod was rejected: Allocate failed due to no healthy devices present; cannot allocate unhealthy devices example.com/machine, which is unexpected"
      startTime: {{"{{ Now | Quote }}"}}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: { name: pod-delete }
spec:
  resourceRef: { apiGroup: v1, kind: Pod }
  selector:
    matchExpressions:
      - { key: .metadata.deletionTimestamp, operator: Exists }
  next: { delete: true }
