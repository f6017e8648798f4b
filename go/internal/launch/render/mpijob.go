package render

import (
	"fmt"
	"slices"

	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/command"
	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/plan"
)

func (r renderer) mpiJob() *kubeflowv1.MPIJob {
	// Only workers name their error files: horovodrun would pass the launcher's name on to every rank.
	launcher, workers := r.taskPod(*r.Leader), r.taskPod(r.Workers)
	workers.nameErrorFiles()
	launcher.putPrimaryFirst()
	workers.putPrimaryFirst()
	if worker := workers.Container(); slices.Equal(command.Of(worker), command.Of(launcher.Container())) {
		// Workers wait to be given ranks. The operator makes one without a command sleep, and drops its arguments.
		worker.Command = nil
	}
	if r.Horovod != nil {
		r.makeElastic(launcher)
	}

	launcherSpec := launcher.replicas(1, r.Leader.Restart)
	job := &kubeflowv1.MPIJob{TypeMeta: r.jobType(), ObjectMeta: r.objectMeta(workers), Spec: kubeflowv1.MPIJobSpec{
		SlotsPerWorker: new(r.Slots),
		RunPolicy:      r.runPolicy(launcherSpec, workers),
		MPIReplicaSpecs: map[kubeflowv1.ReplicaType]*kubeflowv1.ReplicaSpec{
			kubeflowv1.MPIJobReplicaTypeLauncher: launcherSpec,
			kubeflowv1.MPIJobReplicaTypeWorker:   workers.replicas(r.Size.Workers, r.Workers.Restart),
		},
	}}
	if len(workers.Template.Spec.Containers) > 1 {
		job.Spec.MainContainer = workers.Primary
	}
	return job
}

// putPrimaryFirst serves the MPI controller, which takes the first container for the main one.
func (p *taskPod) putPrimaryFirst() {
	primary, spec := *p.Container(), &p.Template.Spec
	others := slices.DeleteFunc(spec.Containers, func(c corev1.Container) bool { return c.Name == primary.Name })
	spec.Containers = append([]corev1.Container{primary}, others...)
}

func (r renderer) makeElastic(launcher *taskPod) {
	launcher.setEnv(map[string]string{
		"FLYTE_ELASTIC_MIN_NP":           fmt.Sprint(r.Horovod.MinProcesses),
		"FLYTE_ELASTIC_MAX_NP":           fmt.Sprint(r.Horovod.MaxProcesses),
		"FLYTE_ELASTIC_SLOTS":            fmt.Sprint(r.Slots),
		"FLYTE_ELASTIC_DISCOVERY_SCRIPT": plan.DiscoveryScript,
		"FLYTE_ELASTIC_RESET_LIMIT":      fmt.Sprint(r.Horovod.ResetLimit),
		"FLYTE_ELASTIC_COOLDOWN_RANGE":   fmt.Sprint(r.Horovod.Cooldown[0], r.Horovod.Cooldown[1]),
	})
	// Variables yield to the user's flags, and also reach horovod.run, which has no argument for the elastic timeout.
	launcher.suggestEnv("HOROVOD_ELASTIC_TIMEOUT", fmt.Sprint(r.Horovod.TimeoutSeconds))
	launcher.suggestEnv("HOROVOD_START_TIMEOUT", fmt.Sprint(r.Horovod.TimeoutSeconds))
	container := launcher.Container()
	if line := r.Horovod.Line; line != nil {
		kept := min(len(container.Command), line.Index("horovodrun")+1)
		container.Command, container.Args = container.Command[:kept], slices.Clone(line[kept:])
	}
	r.lighten(launcher)
}
