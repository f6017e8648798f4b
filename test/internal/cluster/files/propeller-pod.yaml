# Propeller as the flyte-core chart runs it, under the strictest security context.
apiVersion: v1
kind: Pod
metadata: { name: flytepropeller, namespace: flyte }
spec:
  serviceAccountName: flytepropeller
  terminationGracePeriodSeconds: 1
  containers:
    - name: flytepropeller
      image: localhost/flyte-elastic:test
      command: [flytepropeller, --config, /etc/flyte/config/*.yaml]
      env: [{ name: AWS_EC2_METADATA_DISABLED, value: "true" }]
      volumeMounts: [{ name: config, mountPath: /etc/flyte/config }]
      readinessProbe: { httpGet: { path: /healthcheck, port: 10254 }, periodSeconds: 1 }
      securityContext:
        runAsNonRoot: true
        allowPrivilegeEscalation: false
        capabilities: { drop: [ALL] }
  volumes: [{ name: config, configMap: { name: propeller } }]
