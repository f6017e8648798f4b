apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  annotations:
    cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
    status.flyte-elastic/terms: '{"container":"pytorch","flytekit":true,"minWorkers":2,"maxWorkers":4,"store":true,"replace":true,"guardCheckpoint":true,"quorumTimeoutSeconds":1200,"maxReplacements":20,"cleanPods":"None"}'
  creationTimestamp: "2026-01-01T00:00:00Z"
  name: execution-n0-0
  namespace: flyte
  uid: job
spec:
  elasticPolicy:
    maxReplicas: 4
    maxRestarts: 3
    minReplicas: 2
    rdzvBackend: c10d
    rdzvConf:
    - key: join_timeout
      value: "1500"
    - key: read_timeout
      value: "1500"
    rdzvHost: execution-n0-0-master-0
    rdzvPort: 23456
  nprocPerNode: "8"
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      restartPolicy: Never
      template:
        metadata:
          annotations:
            cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
            karpenter.sh/do-not-disrupt: "true"
        spec:
          automountServiceAccountToken: false
          containers:
          - args:
            - python3
            - -c
            - |
              """Hold a c10d rendezvous store: store.py PORT [RUN_ID...]. With port 0, only stay alive.

              Once an agent waits in a round's exit barrier, print who has rank 0 in that round. The plugin reads the line.
              """

              from __future__ import annotations

              import base64
              import contextlib
              import io
              import json
              import os
              import pickle
              import signal
              import sys
              import time
              from datetime import datetime, timezone
              from typing import Any

              PREFIX = "torch.rendezvous."
              BARRIER = "/torchelastic/agent/terminal_state/num_members"
              MAX_STATE_BYTES = 4 << 20


              class Inert:
                  def __init__(self, *_: object) -> None:
                      pass


              class InertUnpickler(pickle.Unpickler):
                  """Anyone may write to the store, so nothing that a pickle names is imported or run."""

                  def find_class(self, *_: str) -> type[Inert]:
                      return Inert


              class Watcher:
                  def __init__(self, store: Any, run_ids: list[str]) -> None:
                      self.store, self.candidates = store, [PREFIX + run_id for run_id in run_ids]
                      self.key, self.round, self.report = "", -1, ""

                  def find_key(self) -> str:
                      # Older versions of torch cannot list keys. Those of a single round have a slash.
                      listed = [key for key in getattr(self.store, "list_keys", list)() if key.startswith(PREFIX) and "/" not in key]
                      return next((key for key in self.candidates + listed if self.store.check([key])), "")

                  def note_round(self) -> None:
                      """Remember rank 0 as the round completes, since torch drops a participant soon after it dies."""
                      encoded = self.store.get(self.key)
                      if len(encoded) > MAX_STATE_BYTES:
                          return
                      state = InertUnpickler(io.BytesIO(base64.b64decode(encoded))).load()
                      if not state.complete or state.round == self.round:
                          return
                      addr = next(node.addr for node, rank in state.participants.items() if rank == 0)
                      if isinstance(addr, str):
                          self.round, formed = int(state.round), datetime.now(timezone.utc).isoformat(timespec="milliseconds")
                          self.report = json.dumps({"lastWorld": 1, "round": self.round, "rankZero": addr[:253], "formed": formed})

                  def look(self) -> None:
                      """Only read, and only keys that exist: get waits for any other."""
                      self.key = self.key or self.find_key()
                      if self.key:
                          self.note_round()
                      if self.report and self.store.check([self.key + "." + str(self.round) + BARRIER]):
                          print(self.report, flush=True)
                          self.report = ""


              # Never exit 0: the operator would read that as the job's success.
              signal.signal(signal.SIGTERM, lambda *_: os._exit(143))

              port = int(sys.argv[1])
              if port:
                  from torch.distributed import TCPStore

                  watcher = Watcher(TCPStore("localhost", port, is_master=True, wait_for_workers=False), sys.argv[2:])
                  print("rendezvous store listening on port", port, flush=True)
                  while True:
                      # The store serves from a thread of its own, and must outlast any state that is not understood here.
                      with contextlib.suppress(Exception):
                          watcher.look()
                      time.sleep(1)
              while True:
                  signal.pause()
            - "23456"
            - none
            - execution
            image: registry.example.com/train:1
            name: pytorch
            readinessProbe:
              failureThreshold: 60
              periodSeconds: 1
              tcpSocket:
                port: 23456
            resources:
              limits:
                cpu: "1"
                memory: 2Gi
              requests:
                cpu: 100m
                memory: 512Mi
            terminationMessagePolicy: FallbackToLogsOnError
          tolerations:
          - effect: NoSchedule
            key: k8s.amazonaws.com/accelerator
            operator: Equal
            value: nvidia-tesla-a100
          - effect: NoSchedule
            key: nvidia.com/gpu
            operator: Exists
    Worker:
      replicas: 4
      restartPolicy: OnFailure
      template:
        metadata:
          annotations:
            cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
        spec:
          affinity:
            nodeAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                nodeSelectorTerms:
                - matchExpressions:
                  - key: k8s.amazonaws.com/accelerator
                    operator: In
                    values:
                    - nvidia-tesla-a100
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
            - elastic_2_to_4_gpu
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
              value: train.elastic_2_to_4_gpu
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
                cpu: "64"
                memory: 512Gi
                nvidia.com/gpu: "8"
              requests:
                cpu: "32"
                memory: 256Gi
                nvidia.com/gpu: "8"
            terminationMessagePolicy: FallbackToLogsOnError
            volumeMounts:
            - mountPath: /dev/shm
              name: shm
          restartPolicy: Never
          tolerations:
          - effect: NoSchedule
            key: k8s.amazonaws.com/accelerator
            operator: Equal
            value: nvidia-tesla-a100
          volumes:
          - emptyDir:
              medium: Memory
            name: shm
  runPolicy:
    schedulingPolicy:
      minAvailable: 3
      minResources:
        cpu: 64100m
        memory: 524800Mi
        nvidia.com/gpu: "16"
status: {}
