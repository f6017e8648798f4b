apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  annotations:
    cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
    flyte.secrets/s0: m4zg54lqhiqce42bnzsgeiqknnsxsoraejqxa1jnnnsxsiqknvxxk2tul4zgk3lvnfzgk2lfnz1duicfjzlf5vsbkifa
    flyte.secrets/s1: m4zg54lqhiqce1dgeifgwzlzhiqce4dpnnsw3iqknvxxk2tul4zgk3lvnfzgk2lfnz1duicgjfgekcq
    status.flyte-elastic/terms: '{"container":"pytorch","flytekit":true,"minWorkers":2,"maxWorkers":4,"firstWorkerHosts":true,"guardCheckpoint":true,"quorumTimeoutSeconds":1200,"maxReplacements":20,"cleanPods":"None"}'
  creationTimestamp: "2026-01-01T00:00:00Z"
  labels:
    inject-flyte-secrets: "true"
  name: execution-n0-0
  namespace: flyte
  uid: job
spec:
  elasticPolicy:
    maxReplicas: 4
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
    Worker:
      replicas: 4
      restartPolicy: Never
      template:
        metadata:
          annotations:
            cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
            flyte.secrets/s0: m4zg54lqhiqce42bnzsgeiqknnsxsoraejqxa1jnnnsxsiqknvxxk2tul4zgk3lvnfzgk2lfnz1duicfjzlf5vsbkifa
            flyte.secrets/s1: m4zg54lqhiqce1dgeifgwzlzhiqce4dpnnsw3iqknvxxk2tul4zgk3lvnfzgk2lfnz1duicgjfgekcq
          labels:
            inject-flyte-secrets: "true"
        spec:
          affinity: {}
          containers:
          - args:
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
            - elastic_secrets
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
              value: train.elastic_secrets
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
                cpu: "1"
                memory: 1Gi
              requests:
                cpu: "1"
                memory: 1Gi
            terminationMessagePolicy: FallbackToLogsOnError
            volumeMounts:
            - mountPath: /dev/shm
              name: shm
          initContainers:
          - args:
            - python3
            - -c
            - |
              """Wait until the first worker is up: gate.py HOST PORT, with this pod's name in _F_WN."""

              import os
              import signal
              import socket
              import sys
              import time


              def wait_for(host: str, port: int) -> None:
                  # The name resolves once the pod runs. A launcher that never opens the port gets a minute from then.
                  tries = 60
                  while tries:
                      try:
                          socket.create_connection((host, port), timeout=1).close()
                          return
                      except socket.gaierror:
                          pass
                      except OSError:
                          tries -= 1
                      time.sleep(1)


              signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
              if os.environ["_F_WN"] != sys.argv[1]:
                  print("waiting for", sys.argv[1], flush=True)
                  wait_for(sys.argv[1], int(sys.argv[2]))
            - execution-n0-0-worker-0
            - "23456"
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
              value: train.elastic_secrets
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
            name: start-gate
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
          restartPolicy: Never
          volumes:
          - emptyDir:
              medium: Memory
            name: shm
  runPolicy:
    schedulingPolicy:
      minAvailable: 2
      minResources:
        cpu: "2"
        memory: 2Gi
status: {}
