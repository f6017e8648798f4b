# Elastic Horovod from Python: the launcher calls horovod.run itself, on two to four workers.
id: { resourceType: TASK, project: examples, domain: development, name: fit, version: "1" }
type: mpi
taskTypeVersion: 1
custom:
  workerReplicas: { replicas: 4 }
  slots: 1
config:
  flyte-elastic/min-workers: "2"
container:
  image: registry.example.com/train:1
  args: [python, -m, horovod_train]
