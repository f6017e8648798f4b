# Values for the flyte-core chart, 1.16. Pass this file after your own. Helm replaces a list as a whole, so
# enabled-plugins must also name every plugin that you use now.
flytepropeller:
  # Built from the Dockerfile. The chart runs the pod webhook from the same image.
  image:
    repository: registry.example.com/flyte-elastic/flytepropeller
    tag: latest

configmap:
  enabled_plugins:
    tasks:
      task-plugins:
        enabled-plugins: [container, sidecar, k8s-array, connector-service, echo, pytorch, mpi, elastic, elastic-mpi]
        default-for-task-types:
          pytorch: elastic
          mpi: elastic-mpi
  k8s:
    plugins:
      # config/example.yaml shows every setting.
      elastic:
        defaults:
          retry-policy: auto
