# A task template that runs train.py under torchrun, with two workers and a hot spare.
# See what it becomes: flyte-elastic render --config config/example.yaml examples/torchrun_task.yaml
id: { resourceType: TASK, project: examples, domain: development, name: fit, version: "1" }
type: pytorch
taskTypeVersion: 1
custom:
  elasticConfig: { minReplicas: 2, maxReplicas: 2, nprocPerNode: 1, maxRestarts: 10 }
config:
  flyte-elastic/spares: "1"
interface:
  inputs:
    variables:
      steps: { type: { simple: INTEGER } }
      checkpoint: { type: { simple: STRING } }
  outputs: {}
container:
  image: registry.example.com/train:1
  # torchrun takes the sizes and the rendezvous from variables that the job sets.
  command: [torchrun]
  args: [-m, train, --steps, "{{.inputs.steps}}", --checkpoint, "{{.inputs.checkpoint}}"]
