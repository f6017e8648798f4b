propeller:
  create-flyteworkflow-crd: true
  enable-admin-launcher: false
  rawoutput-prefix: s3://raw/
plugins:
  k8s:
    default-cpus: 10m
    default-memory: 1500Mi
    image-pull-backoff-grace-period: 10s
    # The first three are flytekit's, and the rest are for the task's own use of S3.
    default-env-vars:
      - FLYTE_AWS_ENDPOINT: http://{{.Storage}}
      - FLYTE_AWS_ACCESS_KEY_ID: {{.StorageKey}}
      - FLYTE_AWS_SECRET_ACCESS_KEY: {{.StorageKey}}
      - AWS_ENDPOINT_URL: http://{{.Storage}}
      - AWS_ACCESS_KEY_ID: {{.StorageKey}}
      - AWS_SECRET_ACCESS_KEY: {{.StorageKey}}
      - AWS_EC2_METADATA_DISABLED: "true"
  logs:
    kubernetes-enabled: true
    kubernetes-template-uri: "logs://{{"{{.namespace}}/{{.podName}}/{{.containerId}}"}}"
storage:
  type: stow
  container: metadata
  enable-multicontainer: false
  stow:
    kind: s3
    config:
      endpoint: http://{{.Storage}}
      region: us-east-1
      disable_ssl: true
      auth_type: accesskey
      access_key_id: {{.StorageKey}}
      secret_key: {{.StorageKey}}
event: { type: admin }
admin: { endpoint: "passthrough:///{{.Admin}}", insecure: true }
logger: { level: 3 }
