# Values for the flyte-binary chart, 1.16. They keep Flyte's own image, switch its propeller off, and run ours in the
# same pod. Pass this file after your own. Helm replaces a list as a whole, so enabled-plugins, extraRules,
# initContainers and sidecars must also hold what you have in them now.

# As given to `make image`. Only the containers below read this.
flytepropeller:
  image:
    repository: IMAGE
    tag: VERSION

configuration:
  inline:
    # Not under enabled_plugins: what is here wins over that, and Flyte's own EKS and GKE values have their list here.
    tasks:
      task-plugins:
        enabled-plugins: [container, sidecar, k8s-array, connector-service, echo, pytorch, mpi, elastic, elastic-mpi]
        # Keep this a map. As a list of one-key maps, Flyte would ignore it.
        default-for-task-types:
          pytorch: elastic
          mpi: elastic-mpi
    plugins:
      # config/example.yaml shows every setting.
      elastic:
        runtime:
          # The same image as propeller's. Tasks' pods must be able to pull it.
          image: IMAGE:VERSION

rbac:
  # Those of config/rbac.yaml.
  extraRules:
    - apiGroups: [""]
      resources: [pods]
      verbs: [get, list, watch, create, patch, delete]
    - apiGroups: [""]
      resources: [pods/log]
      verbs: [get]
    - apiGroups: [""]
      resources: [events]
      verbs: [list, create, patch]
    - apiGroups: [""]
      resources: [secrets]
      verbs: [create]
    - apiGroups: [""]
      resources: [podtemplates]
      verbs: [get, list, watch, create, patch, delete]
    - apiGroups: [""]
      resources: [services]
      verbs: [create]
    - apiGroups: [scheduling.volcano.sh]
      resources: [podgroups]
      verbs: [create, delete]
    - apiGroups: [kubeflow.org]
      resources: [pytorchjobs, mpijobs]
      verbs: [get, list, watch, create, patch, delete]
    - apiGroups: [kubeflow.org]
      resources: [pytorchjobs/status, mpijobs/status]
      verbs: [update]

# If you build flyte-binary yourself with the plugins in it, delete everything from here on.

flyte-core-components:
  propeller:
    # This also stops the pod webhook, which hands tasks their secrets, so that runs from our image too.
    disabled: true

deployment:
  initContainers:
    - name: webhook-certs
      image: &image "{{ .Values.flytepropeller.image.repository }}:{{ .Values.flytepropeller.image.tag }}"
      command: [flytepropeller, webhook, init-certs, --config, /etc/flyte/config.d/*.yaml]
      env:
        - &pod-name { name: POD_NAME, valueFrom: { fieldRef: { fieldPath: metadata.name } } }
        - &pod-namespace { name: POD_NAMESPACE, valueFrom: { fieldRef: { fieldPath: metadata.namespace } } }
      volumeMounts:
        - &config { name: config, mountPath: /etc/flyte/config.d }
        - &state { name: state, mountPath: /var/run/flyte }
      securityContext: &restricted
        runAsNonRoot: true
        allowPrivilegeEscalation: false
        capabilities: { drop: [ALL] }
        seccompProfile: { type: RuntimeDefault }
      resources: &resources
        requests: { cpu: 100m, memory: 200Mi }
  sidecars:
    - name: propeller
      image: *image
      command: [flytepropeller, --config, /etc/flyte/config.d/*.yaml]
      env: [*pod-name, *pod-namespace]
      volumeMounts:
        - *config
        # Propeller's secret for FlyteAdmin. Without authentication the chart has no such volume, and another stands in.
        - name: "{{ if .Values.configuration.auth.enabled }}auth{{ else }}cluster-resource-templates{{ end }}"
          mountPath: /etc/secrets
      securityContext: *restricted
      resources: *resources
    - name: webhook
      image: *image
      command: [flytepropeller, webhook, --config, /etc/flyte/config.d/*.yaml]
      env:
        - *pod-name
        - *pod-namespace
        # Propeller has 10254. The webhook command takes no settings from flags.
        - { name: PROPELLER.PROF_PORT, value: "10255" }
      volumeMounts: [*config, *state]
      securityContext: *restricted
      resources: *resources
