apiVersion: v1
items:
- apiVersion: v1
  kind: PodTemplate
  metadata:
    annotations:
      cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
      flyte-elastic/backend: pods
      flyte-elastic/queue: research
      status.flyte-elastic/pods: '{"workers":2,"coordinator":{"metadata":{"annotations":{"cluster-autoscaler.kubernetes.io/safe-to-evict":"false","flyte-elastic/backend":"pods","flyte-elastic/queue":"research","karpenter.sh/do-not-disrupt":"true","scheduling.k8s.io/group-name":"execution-n0-0"}},"spec":{"containers":[{"name":"pytorch","image":"flyte-elastic:v1","command":["flyte-elastic-runtime"],"args":["coordinate","--listen=:23456","--workers=2","--service=execution-n0-0-master-0.flyte"],"env":[{"name":"FLYTE_ELASTIC_TOKEN","valueFrom":{"secretKeyRef":{"name":"execution-n0-0-flyte-elastic","key":"token"}}},{"name":"FLYTE_ELASTIC_POD_IP","valueFrom":{"fieldRef":{"fieldPath":"status.podIP"}}}],"resources":{"limits":{"cpu":"200m","memory":"128Mi"},"requests":{"cpu":"100m","memory":"64Mi"}},"terminationMessagePolicy":"FallbackToLogsOnError"}],"restartPolicy":"OnFailure","terminationGracePeriodSeconds":120,"automountServiceAccountToken":false,"schedulerName":"volcano","tolerations":[{"key":"nvidia.com/gpu","operator":"Exists","effect":"NoSchedule"}]}},"gang":{"minAvailable":3,"queue":"research","minResources":{"cpu":"2100m","memory":"2112Mi"}}}'
      status.flyte-elastic/terms: '{"container":"pytorch","flytekit":true,"minWorkers":2,"maxWorkers":2,"coordinator":true,"replace":true,"quorumTimeoutSeconds":1200,"maxReplacements":20,"cleanPods":"None"}'
    name: execution-n0-0
    namespace: flyte
  template:
    metadata:
      annotations:
        cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
        flyte-elastic/backend: pods
        flyte-elastic/queue: research
        scheduling.k8s.io/group-name: execution-n0-0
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
        - name: PET_MAX_RESTARTS
          value: "0"
        - name: PET_NNODES
          value: "2:2"
        - name: PET_NPROC_PER_NODE
          value: "1"
        - name: PET_RDZV_BACKEND
          value: c10d
        - name: PET_RDZV_CONF
          value: join_timeout=1500,read_timeout=1500
        - name: PET_RDZV_ENDPOINT
          value: execution-n0-0-worker-0:23456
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
        - name: PYTHONUNBUFFERED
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
      restartPolicy: OnFailure
      schedulerName: volcano
      terminationGracePeriodSeconds: 120
      volumes:
      - emptyDir:
          medium: Memory
        name: shm
      - emptyDir: {}
        name: flyte-elastic-runtime
- apiVersion: scheduling.volcano.sh/v1beta1
  kind: PodGroup
  metadata:
    name: execution-n0-0
    namespace: flyte
    ownerReferences:
    - apiVersion: v1
      controller: true
      kind: PodTemplate
      name: execution-n0-0
      uid: ""
  spec:
    minMember: 3
    minResources:
      cpu: 2100m
      memory: 2112Mi
    queue: research
- apiVersion: v1
  kind: Service
  metadata:
    labels:
      training.kubeflow.org/job-name: execution-n0-0
      training.kubeflow.org/replica-index: "0"
      training.kubeflow.org/replica-type: master
    name: execution-n0-0-master-0
    namespace: flyte
    ownerReferences:
    - apiVersion: v1
      controller: true
      kind: PodTemplate
      name: execution-n0-0
      uid: ""
  spec:
    clusterIP: None
    ports:
    - name: pytorchjob-port
      port: 23456
      targetPort: 23456
    selector:
      training.kubeflow.org/job-name: execution-n0-0
      training.kubeflow.org/replica-index: "0"
      training.kubeflow.org/replica-type: master
- apiVersion: v1
  kind: Pod
  metadata:
    annotations:
      cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
      flyte-elastic/backend: pods
      flyte-elastic/queue: research
      karpenter.sh/do-not-disrupt: "true"
      scheduling.k8s.io/group-name: execution-n0-0
    labels:
      status.flyte-elastic/replacement: "0"
      training.kubeflow.org/job-name: execution-n0-0
      training.kubeflow.org/replica-index: "0"
      training.kubeflow.org/replica-type: master
    name: execution-n0-0-master-0
    namespace: flyte
    ownerReferences:
    - apiVersion: v1
      controller: true
      kind: PodTemplate
      name: execution-n0-0
      uid: ""
  spec:
    automountServiceAccountToken: false
    containers:
    - args:
      - coordinate
      - --listen=:23456
      - --workers=2
      - --service=execution-n0-0-master-0.flyte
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
    hostname: execution-n0-0-master-0
    restartPolicy: OnFailure
    schedulerName: volcano
    terminationGracePeriodSeconds: 120
    tolerations:
    - effect: NoSchedule
      key: nvidia.com/gpu
      operator: Exists
- apiVersion: v1
  kind: Service
  metadata:
    labels:
      training.kubeflow.org/job-name: execution-n0-0
      training.kubeflow.org/replica-index: "0"
      training.kubeflow.org/replica-type: worker
    name: execution-n0-0-worker-0
    namespace: flyte
    ownerReferences:
    - apiVersion: v1
      controller: true
      kind: PodTemplate
      name: execution-n0-0
      uid: ""
  spec:
    clusterIP: None
    ports:
    - name: pytorchjob-port
      port: 23456
      targetPort: 23456
    selector:
      training.kubeflow.org/job-name: execution-n0-0
      training.kubeflow.org/replica-index: "0"
      training.kubeflow.org/replica-type: worker
- apiVersion: v1
  kind: Pod
  metadata:
    annotations:
      cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
      flyte-elastic/backend: pods
      flyte-elastic/queue: research
      scheduling.k8s.io/group-name: execution-n0-0
    labels:
      status.flyte-elastic/replacement: "0"
      training.kubeflow.org/job-name: execution-n0-0
      training.kubeflow.org/replica-index: "0"
      training.kubeflow.org/replica-type: worker
    name: execution-n0-0-worker-0
    namespace: flyte
    ownerReferences:
    - apiVersion: v1
      controller: true
      kind: PodTemplate
      name: execution-n0-0
      uid: ""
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
      - name: PET_MAX_RESTARTS
        value: "0"
      - name: PET_NNODES
        value: "2:2"
      - name: PET_NPROC_PER_NODE
        value: "1"
      - name: PET_RDZV_BACKEND
        value: c10d
      - name: PET_RDZV_CONF
        value: join_timeout=1500,read_timeout=1500
      - name: PET_RDZV_ENDPOINT
        value: execution-n0-0-worker-0:23456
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
      - name: PYTHONUNBUFFERED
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
    hostname: execution-n0-0-worker-0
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
    restartPolicy: OnFailure
    schedulerName: volcano
    terminationGracePeriodSeconds: 120
    volumes:
    - emptyDir:
        medium: Memory
      name: shm
    - emptyDir: {}
      name: flyte-elastic-runtime
- apiVersion: v1
  kind: Service
  metadata:
    labels:
      training.kubeflow.org/job-name: execution-n0-0
      training.kubeflow.org/replica-index: "1"
      training.kubeflow.org/replica-type: worker
    name: execution-n0-0-worker-1
    namespace: flyte
    ownerReferences:
    - apiVersion: v1
      controller: true
      kind: PodTemplate
      name: execution-n0-0
      uid: ""
  spec:
    clusterIP: None
    ports:
    - name: pytorchjob-port
      port: 23456
      targetPort: 23456
    selector:
      training.kubeflow.org/job-name: execution-n0-0
      training.kubeflow.org/replica-index: "1"
      training.kubeflow.org/replica-type: worker
- apiVersion: v1
  kind: Pod
  metadata:
    annotations:
      cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
      flyte-elastic/backend: pods
      flyte-elastic/queue: research
      scheduling.k8s.io/group-name: execution-n0-0
    labels:
      status.flyte-elastic/replacement: "0"
      training.kubeflow.org/job-name: execution-n0-0
      training.kubeflow.org/replica-index: "1"
      training.kubeflow.org/replica-type: worker
    name: execution-n0-0-worker-1
    namespace: flyte
    ownerReferences:
    - apiVersion: v1
      controller: true
      kind: PodTemplate
      name: execution-n0-0
      uid: ""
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
      - name: PET_MAX_RESTARTS
        value: "0"
      - name: PET_NNODES
        value: "2:2"
      - name: PET_NPROC_PER_NODE
        value: "1"
      - name: PET_RDZV_BACKEND
        value: c10d
      - name: PET_RDZV_CONF
        value: join_timeout=1500,read_timeout=1500
      - name: PET_RDZV_ENDPOINT
        value: execution-n0-0-worker-0:23456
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
      - name: PYTHONUNBUFFERED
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
    hostname: execution-n0-0-worker-1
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
    restartPolicy: OnFailure
    schedulerName: volcano
    terminationGracePeriodSeconds: 120
    volumes:
    - emptyDir:
        medium: Memory
      name: shm
    - emptyDir: {}
      name: flyte-elastic-runtime
kind: List
