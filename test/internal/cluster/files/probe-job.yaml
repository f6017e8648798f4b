# Submitted as a dry run, to learn when the operator's webhook answers.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata: { name: probe, namespace: default }
spec:
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      template: { spec: { containers: [{ name: pytorch, image: localhost/bare:1 }] } }
