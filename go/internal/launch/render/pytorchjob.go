package render

import (
	"maps"
	"slices"
	"strconv"

	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"

	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/plan"
)

// unsharedStoreEnv gives each generation of workers a store of its own. On the shared one, torch's default, a
// joining agent stalls the whole group.
const unsharedStoreEnv = "TORCH_DISABLE_SHARE_RDZV_TCP_STORE"

func (r renderer) pytorchJob() *kubeflowv1.PyTorchJob {
	workers := r.taskPod(r.Workers)
	workers.nameErrorFiles()
	job := &kubeflowv1.PyTorchJob{TypeMeta: r.jobType(), ObjectMeta: r.objectMeta(workers)}
	replicas := map[kubeflowv1.ReplicaType]*kubeflowv1.ReplicaSpec{}

	if r.Leader != nil {
		master := r.taskPod(*r.Leader)
		master.nameErrorFiles()
		replicas[kubeflowv1.PyTorchJobReplicaTypeMaster] = master.replicas(1, r.Leader.Restart)
	}
	if r.Terms.Store {
		replicas[kubeflowv1.PyTorchJobReplicaTypeMaster] = r.store(workers)
	}
	if r.Runtime != nil {
		r.addSupervisor(workers)
	}
	if r.Terms.Coordinator {
		replicas[kubeflowv1.PyTorchJobReplicaTypeMaster] = r.coordinator(workers)
	}
	if r.Torch != nil {
		job.Spec.ElasticPolicy = r.elasticPolicy()
		if count := r.processesPerNode(); count != "" {
			job.Spec.NprocPerNode = &count
		}
		workers.suggestEnv(unsharedStoreEnv, "1")
		if r.Torch.StartGate {
			r.addStartGate(workers)
		}
	}
	if r.Size.Workers > 0 {
		replicas[kubeflowv1.PyTorchJobReplicaTypeWorker] = workers.replicas(r.Size.Workers, r.Workers.Restart)
	}
	job.Spec.PyTorchReplicaSpecs = replicas
	job.Spec.RunPolicy = r.runPolicy(replicas[kubeflowv1.PyTorchJobReplicaTypeMaster], workers)
	return job
}

func (r renderer) elasticPolicy() *kubeflowv1.ElasticPolicy {
	policy := &kubeflowv1.ElasticPolicy{
		MinReplicas: new(r.Size.Min),
		MaxReplicas: new(r.Size.Max),
		MaxRestarts: new(r.Torch.MaxRestarts),
		RDZVBackend: new(kubeflowv1.RDZVBackend(r.Torch.Backend)),
		RDZVConf:    r.rendezvousConf(),
	}
	if r.Torch.Layout == plan.LayoutDedicated {
		policy.RDZVHost, policy.RDZVPort = new(r.masterHost()), new(int32(storePort))
	}
	if r.Torch.Layout == plan.LayoutOutside {
		policy.RDZVHost, policy.RDZVPort, policy.RDZVID = new(r.Torch.Host), new(r.Torch.Port), new(r.Name)
	}
	return policy
}

// rendezvousConf is nil when empty: the operator panics on an empty list.
func (r renderer) rendezvousConf() []kubeflowv1.RDZVConf {
	var conf []kubeflowv1.RDZVConf
	for _, key := range slices.Sorted(maps.Keys(r.Torch.Conf)) {
		conf = append(conf, kubeflowv1.RDZVConf{Key: key, Value: r.Torch.Conf[key]})
	}
	return conf
}

func (r renderer) processesPerNode() string {
	if r.Torch.ProcessesPerNode == 0 {
		return ""
	}
	return strconv.Itoa(int(r.Torch.ProcessesPerNode))
}
