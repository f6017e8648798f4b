# The training operator's init container for PyTorchJob workers, made fit for PodSecurity "restricted". The
# operator's built-in one has no security context, so such a namespace refuses the workers of any job with a Master.
# docs/install.md says how to give it to the operator.
- name: init-pytorch
  image: "{{.InitContainerImage}}"
  imagePullPolicy: IfNotPresent
  command:
    - sh
    - -c
    - |
      trap 'exit 143' TERM
      tries={{.MaxTries}}
      until nslookup {{.MasterAddr}} | grep ^Name:; do
        [ $((tries -= 1)) -gt 0 ] || exit 1
        sleep 2
      done
  resources:
    requests: { cpu: 50m, memory: 10Mi }
    limits: { cpu: 100m, memory: 20Mi }
  securityContext:
    runAsNonRoot: true
    runAsUser: 65534
    allowPrivilegeEscalation: false
    capabilities: { drop: [ALL] }
    seccompProfile: { type: RuntimeDefault }
