apiVersion: v1
kind: Pod
metadata:
  annotations:
    cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
    primary_container_name: primary
    status.flyte-elastic/terms: '{"container":"primary","flytekit":true,"minWorkers":1,"maxWorkers":1,"quorumTimeoutSeconds":0,"maxReplacements":20,"cleanPods":"None"}'
  creationTimestamp: "2026-01-01T00:00:00Z"
  name: execution-n0-0
  namespace: flyte
  uid: job
spec:
  affinity: {}
  containers:
  - args:
    - /flyte-elastic/flyte-elastic-runtime
    - supervise
    - --hang-timeout=1m30s
    - --cold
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
    - elastic_1_str
    env:
    - name: PET_MAX_RESTARTS
      value: "0"
    - name: PET_NNODES
      value: "1:1"
    - name: PET_NPROC_PER_NODE
      value: "1"
    - name: PET_RDZV_BACKEND
      value: c10d
    - name: PET_RDZV_CONF
      value: join_timeout=1500,read_timeout=1500
    - name: PET_RDZV_ENDPOINT
      value: localhost:0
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
      value: train.elastic_1_str
    - name: FLYTE_INTERNAL_TASK_VERSION
      value: "1"
    - name: _F_DES
      value: Earliest
    - name: _F_WN
      valueFrom:
        fieldRef:
          fieldPath: metadata.name
    - name: PYTHONUNBUFFERED
      value: "1"
    - name: TORCH_DISABLE_SHARE_RDZV_TCP_STORE
      value: "1"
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
    image: registry.example.com/train:1
    name: primary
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
status: {}
