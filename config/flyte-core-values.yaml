# Values for the flyte-core chart, 1.16. Pass this file after your own. Helm replaces a list as a whole, so
# enabled-plugins must also name every plugin that you use now.
flytepropeller:
  # As given to `make image`. The chart also runs the pod webhook, the manager and its shards from this image.
  image:
    repository: IMAGE
    tag: VERSION
  # serviceAccount.rbacRules is left alone: the chart's list grants all of config/rbac.yaml, and a list here would
  # replace it. If you have narrowed yours, add the rules of that file to it.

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
        runtime:
          # The same image as propeller's. Tasks' pods must be able to pull it.
          image: IMAGE:VERSION
