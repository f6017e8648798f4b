apiVersion: kubeflow.org/v1
kind: MPIJob
metadata:
  annotations:
    cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
    status.flyte-elastic/terms: '{"container":"mpi","flytekit":true,"minWorkers":2,"maxWorkers":2,"quorumTimeoutSeconds":1200,"maxReplacements":20,"cleanPods":"None"}'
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
            - mpirun
            - --allow-run-as-root
            - -bind-to
            - none
            - -map-by
            - slot
            - -x
            - LD_LIBRARY_PATH
            - -x
            - PATH
            - -x
            - NCCL_DEBUG=INFO
            - -mca
            - pml
            - ob1
            - -mca
            - btl
            - ^openib
            - -np
            - "2"
            - python
            - /opt/venv/bin/entrypoint.py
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
            - mpi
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
              value: train.mpi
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
            - mpirun
            - --allow-run-as-root
            - -bind-to
            - none
            - -map-by
            - slot
            - -x
            - LD_LIBRARY_PATH
            - -x
            - PATH
            - -x
            - NCCL_DEBUG=INFO
            - -mca
            - pml
            - ob1
            - -mca
            - btl
            - ^openib
            - -np
            - "2"
            - python
            - /opt/venv/bin/entrypoint.py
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
            - mpi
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
              value: train.mpi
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
  slotsPerWorker: 1
status: {}
