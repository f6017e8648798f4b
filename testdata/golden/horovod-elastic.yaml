apiVersion: kubeflow.org/v1
kind: MPIJob
metadata:
  annotations:
    cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
    status.flyte-elastic/terms: '{"container":"mpi","flytekit":true,"minWorkers":2,"maxWorkers":3,"replace":true,"quorumTimeoutSeconds":1200,"maxReplacements":20,"cleanPods":"None"}'
  creationTimestamp: "2026-01-01T00:00:00Z"
  name: execution-n0-0
  namespace: flyte
  uid: job
spec:
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      restartPolicy: Never
      template:
        metadata:
          annotations:
            cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
        spec:
          affinity: {}
          containers:
          - args:
            - horovodrun
            - --log-level
            - INFO
            - --network-interface
            - eth0
            - --slots-per-host
            - "2"
            - --host-discovery-script
            - /etc/mpi/discover_hosts.sh
            - -np
            - "4"
            - --min-np
            - "4"
            - --max-np
            - "6"
            - --blacklist-cooldown-range
            - "5"
            - "60"
            - --reset-limit
            - "44"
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
            - horovod
            env:
            - name: FLYTE_ELASTIC_COOLDOWN_RANGE
              value: 5 60
            - name: FLYTE_ELASTIC_DISCOVERY_SCRIPT
              value: /etc/mpi/discover_hosts.sh
            - name: FLYTE_ELASTIC_MAX_NP
              value: "6"
            - name: FLYTE_ELASTIC_MIN_NP
              value: "4"
            - name: FLYTE_ELASTIC_RESET_LIMIT
              value: "44"
            - name: FLYTE_ELASTIC_SLOTS
              value: "2"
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
              value: train.horovod
            - name: FLYTE_INTERNAL_TASK_VERSION
              value: "1"
            - name: _F_DES
              value: Earliest
            - name: HOROVOD_ELASTIC_TIMEOUT
              value: "1500"
            - name: HOROVOD_START_TIMEOUT
              value: "1500"
            image: registry.example.com/train:1
            name: mpi
            resources:
              limits:
                cpu: "1"
                memory: 1Gi
              requests:
                cpu: "1"
                memory: 1Gi
            terminationMessagePolicy: FallbackToLogsOnError
          restartPolicy: Never
          tolerations:
          - effect: NoSchedule
            key: nvidia.com/gpu
            operator: Exists
    Worker:
      replicas: 4
      restartPolicy: ExitCode
      template:
        metadata:
          annotations:
            cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
        spec:
          affinity: {}
          containers:
          - args:
            - horovodrun
            - -np
            - "6"
            - --log-level
            - INFO
            - --network-interface
            - eth0
            - --min-np
            - "6"
            - --max-np
            - "6"
            - --slots-per-host
            - "2"
            - --host-discovery-script
            - /etc/mpi/discover_hosts.sh
            - --elastic-timeout
            - "1200"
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
            - horovod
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
              value: train.horovod
            - name: FLYTE_INTERNAL_TASK_VERSION
              value: "1"
            - name: _F_DES
              value: Earliest
            - name: _F_WN
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            image: registry.example.com/train:1
            name: mpi
            resources:
              limits:
                cpu: "1"
                memory: 1Gi
              requests:
                cpu: "1"
                memory: 1Gi
            terminationMessagePolicy: FallbackToLogsOnError
          restartPolicy: Never
  runPolicy:
    schedulingPolicy:
      minAvailable: 3
      minResources:
        cpu: "3"
        memory: 3Gi
      queue: research
  slotsPerWorker: 2
status: {}
