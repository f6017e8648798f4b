apiVersion: kubeflow.org/v1
kind: MPIJob
metadata:
  annotations:
    cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
    status.flyte-elastic/terms: '{"container":"mpi","flytekit":true,"minWorkers":3,"maxWorkers":3,"quorumTimeoutSeconds":1200,"maxReplacements":20,"cleanPods":"None"}'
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
    Worker:
      replicas: 3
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
  runPolicy: {}
  slotsPerWorker: 2
status: {}
