# Every setting of the plugins, as part of propeller's configuration. Only the tasks section is required.

tasks:
  task-plugins:
    # Add to the plugins that you have. Keep the stock ones, so that a plugin override can choose either.
    enabled-plugins: [container, sidecar, pytorch, mpi, elastic, elastic-mpi]
    default-for-task-types:
      container: container
      sidecar: sidecar
      pytorch: elastic
      # Or mpi: the two plugins are adopted separately. With both enabled, one must be named here.
      mpi: elastic-mpi

plugins:
  # An unknown key or a bad value in this section stops propeller at start-up.
  elastic:
    runtime:
      # An image with flyte-elastic-runtime on its PATH, such as propeller's. Without it, the runtime is off.
      image: registry.example.com/flyte-elastic:v0.1.0

    # Cluster-wide values for the per-task options of docs/options.md and docs/without-runtime.md. A task's own
    # annotation wins. A value that does not fit a task is skipped for it, with a warning in its timeline, so set
    # only those that you need.
    defaults:
      # auto, warm, cold or none.
      runtime: auto
      # auto, operator or pods.
      backend: auto
      # How long ranks may wait for a straggler before all are restarted. With 0 it is only reported.
      hang-timeout: 0
      # auto, checkpoint or none. With none, the ranks do not save before an announced restart.
      keep-state: auto
      # auto, pod or job.
      single-node: auto
      # auto, replica, application or hot-spare.
      retry-policy: auto
      # Workers beyond max_replicas, waiting to take over. A PyTorch task's are started only with the runtime.
      spares: 0
      # auto, dedicated, worker-0 or HOST:PORT.
      rendezvous: auto
      # An image with python3 and torch, for the dedicated store. Without it, the task's own.
      # rendezvous-image: registry.example.com/torch-cpu:2.8
      # For torchrun; merged key by key over the read_timeout and join_timeout that follow from quorum-timeout.
      # rendezvous-conf: read_timeout=1800
      # In the worker-0 layout, whether the other workers wait for worker-0.
      # start-gate: true
      # How long a job may hold machines below its quorum; 0 is for ever. torchrun and Horovod wait 5m longer.
      # quorum-timeout: 20m
      # Replacements and restarts per attempt. Without it, the larger of 20 and twice the workers.
      # max-replacements: 20
      # For a gang scheduler.
      # queue: research
      # priority-class: training
      # The smallest world of a Horovod task, in pods. It makes the task elastic.
      # min-workers: 2

    # The pod of the runtime's coordinator, or of the dedicated rendezvous store.
    rendezvous-pod:
      # These are the store's built-in values; the coordinator's follow from its job's size. Each can be changed alone.
      # resources:
      #   requests: { cpu: 100m, memory: 512Mi }
      #   limits: { cpu: 1, memory: 2Gi }
      # Added to plugins.k8s.default-node-selector. A list of one-key maps keeps the keys' letter case.
      node-selector:
        - kubernetes.io/os: linux
      # Added to the workers' tolerations.
      tolerations:
        - { key: example.com/system, operator: Exists, effect: NoSchedule }
