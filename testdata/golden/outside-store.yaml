apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  annotations:
    cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
    status.flyte-elastic/terms: '{"container":"pytorch","minWorkers":2,"maxWorkers":2,"quorumTimeoutSeconds":1200,"maxReplacements":20,"cleanPods":"None"}'
  creationTimestamp: "2026-01-01T00:00:00Z"
  name: execution-n0-0
  namespace: flyte
  uid: job
spec:
  elasticPolicy:
    maxReplicas: 2
    maxRestarts: 0
    minReplicas: 2
    rdzvBackend: etcd-v2
    rdzvConf:
    - key: join_timeout
      value: "1500"
    - key: read_timeout
      value: "1500"
    rdzvHost: etcd
    rdzvId: execution-n0-0
    rdzvPort: 2379
  pytorchReplicaSpecs:
    Worker:
      replicas: 2
      restartPolicy: Never
      template:
        metadata:
          annotations:
            cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
        spec:
          affinity: {}
          containers:
          - args:
            - train.py
            command:
            - torchrun
            env:
            - name: FLYTE_INTERNAL_EXECUTION_ID
              value: execution
            - name: FLYTE_INTERNAL_EXECUTION_PROJECT
              value: p
            - name: FLYTE_INTERNAL_EXECUTION_DOMAIN
              value: d
            - name: FLYTE_ATTEMPT_NUMBER
              value: "0"
            - name: FLYTE_INTERNAL_TASK_PROJECT
              value: p
            - name: FLYTE_INTERNAL_TASK_DOMAIN
              value: d
            - name: FLYTE_INTERNAL_TASK_NAME
              value: train.torchrun_container
            - name: FLYTE_INTERNAL_TASK_VERSION
              value: "1"
            - name: _F_DES
              value: Earliest
            - name: _F_WN
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: TORCH_DISABLE_SHARE_RDZV_TCP_STORE
              value: "1"
            image: registry.example.com/train:1
            name: pytorch
            resources:
              limits:
                cpu: "4"
                memory: 16Gi
              requests:
                cpu: "4"
                memory: 16Gi
            terminationMessagePolicy: FallbackToLogsOnError
          restartPolicy: Never
  runPolicy:
    schedulingPolicy:
      minAvailable: 2
      minResources:
        cpu: "8"
        memory: 32Gi
status: {}
