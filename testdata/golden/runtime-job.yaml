apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  annotations:
    cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
    status.flyte-elastic/terms: '{"container":"pytorch","flytekit":true,"minWorkers":2,"maxWorkers":2,"coordinator":true,"replace":true,"quorumTimeoutSeconds":1200,"maxReplacements":20,"cleanPods":"None"}'
  creationTimestamp: "2026-01-01T00:00:00Z"
  name: execution-n0-0
  namespace: flyte
  uid: job
spec:
  elasticPolicy:
    maxReplicas: 2
    maxRestarts: 0
    minReplicas: 2
    rdzvBackend: c10d
    rdzvConf:
    - key: join_timeout
      value: "1500"
    - key: read_timeout
      value: "1500"
  nprocPerNode: "1"
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      restartPolicy: OnFailure
      template:
        metadata:
          annotations:
            cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
            karpenter.sh/do-not-disrupt: "true"
        spec:
          automountServiceAccountToken: false
          containers:
          - args:
            - coordinate
            - --listen=:23456
            - --workers=3
            - --service=execution-n0-0-master-0.flyte
            - --hang-timeout=10m0s
            command:
            - flyte-elastic-runtime
            env:
            - name: FLYTE_ELASTIC_TOKEN
              valueFrom:
                secretKeyRef:
                  key: token
                  name: execution-n0-0-flyte-elastic
            - name: FLYTE_ELASTIC_POD_IP
              valueFrom:
                fieldRef:
                  fieldPath: status.podIP
            image: flyte-elastic:v1
            name: pytorch
            resources:
              limits:
                cpu: 200m
                memory: 128Mi
              requests:
                cpu: 100m
                memory: 64Mi
            terminationMessagePolicy: FallbackToLogsOnError
          terminationGracePeriodSeconds: 120
          tolerations:
          - effect: NoSchedule
            key: nvidia.com/gpu
            operator: Exists
    Worker:
      replicas: 3
      restartPolicy: OnFailure
      template:
        metadata:
          annotations:
            cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
        spec:
          affinity: {}
          containers:
          - args:
            - /flyte-elastic/flyte-elastic-runtime
            - supervise
            - --coordinator=execution-n0-0-master-0:23456
            - --max-workers=2
            - --
            - pyflyte-execute
            - --inputs
            - s3://bucket/metadata/execution/n0/data/inputs.pb
            - --output-prefix
            - s3://bucket/metadata/execution/n0/data/0
            - --raw-output-data-prefix
            - s3://bucket/raw/execution-n0-0
            - --checkpoint-path
            - s3://bucket/raw/execution-n0-0/_flytecheckpoints
            - --prev-checkpoint
            - '""'
            - --resolver
            - flytekit.core.python_auto_container.default_task_resolver
            - --
            - task-module
            - train
            - task-name
            - elastic_2_defaults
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
              value: train.elastic_2_defaults
            - name: FLYTE_INTERNAL_TASK_VERSION
              value: "1"
            - name: _F_DES
              value: Earliest
            - name: _F_WN
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: FLYTE_ELASTIC_POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: FLYTE_ELASTIC_POD_UID
              valueFrom:
                fieldRef:
                  fieldPath: metadata.uid
            - name: FLYTE_ELASTIC_SNAPSHOT_PLACES
              value: s3://bucket/raw/execution-n0-0/_flytesnapshots
            - name: FLYTE_ELASTIC_POD_IP
              valueFrom:
                fieldRef:
                  fieldPath: status.podIP
            - name: FLYTE_ELASTIC_TOKEN
              valueFrom:
                secretKeyRef:
                  key: token
                  name: execution-n0-0-flyte-elastic
            - name: TORCH_DISABLE_SHARE_RDZV_TCP_STORE
              value: "1"
            image: registry.example.com/train:1
            name: pytorch
            resources:
              limits:
                cpu: "1"
                memory: 1Gi
              requests:
                cpu: "1"
                memory: 1Gi
            terminationMessagePolicy: FallbackToLogsOnError
            volumeMounts:
            - mountPath: /dev/shm
              name: shm
            - mountPath: /flyte-elastic
              name: flyte-elastic-runtime
          initContainers:
          - args:
            - install
            - /flyte-elastic
            command:
            - flyte-elastic-runtime
            image: flyte-elastic:v1
            name: flyte-elastic-runtime
            resources:
              limits:
                cpu: "1"
                memory: 1Gi
              requests:
                cpu: "1"
                memory: 1Gi
            terminationMessagePolicy: FallbackToLogsOnError
            volumeMounts:
            - mountPath: /flyte-elastic
              name: flyte-elastic-runtime
          restartPolicy: Never
          terminationGracePeriodSeconds: 120
          volumes:
          - emptyDir:
              medium: Memory
            name: shm
          - emptyDir: {}
            name: flyte-elastic-runtime
  runPolicy:
    schedulingPolicy:
      minAvailable: 3
      minResources:
        cpu: 2100m
        memory: 2112Mi
status: {}
