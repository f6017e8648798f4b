package plan

import (
	"cmp"
	"slices"
	"strings"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/plugins/kubeflow"
	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/kueue"
)

// MaxPods bounds a job. It also keeps "<job>-worker-<i>" within 63 characters for Flyte's longest name, 50.
const MaxPods = 16384

// readSize fills in the bounds that the template leaves out.
func (f *findings) readSize(task *Task) Size {
	count, countPath := task.Workers.Count, task.Workers.countPath
	f.rejectNegative(countPath, count)
	if task.mpi && count == 0 {
		f.reject(countPath, count, "an MPI job needs at least one worker")
	}
	f.rejectNegative(customPath.Child("slots"), task.slots)
	if task.elastic == nil {
		return Size{Min: count, Max: count, Workers: count}
	}
	low, high := task.elastic.GetMinReplicas(), task.elastic.GetMaxReplicas()
	f.rejectNegative(elasticPath.Child("minReplicas"), low)
	f.rejectNegative(elasticPath.Child("maxReplicas"), high)
	f.rejectNegative(elasticPath.Child("nprocPerNode"), task.elastic.GetNprocPerNode())
	f.rejectNegative(elasticPath.Child("maxRestarts"), task.elastic.GetMaxRestarts())

	size := Size{Min: cmp.Or(low, high, count, 1), Max: cmp.Or(high, low, count, 1)}
	size.Workers = cmp.Or(count, size.Max)
	if high > 0 && low > high {
		f.reject(elasticPath.Child("minReplicas"), low, "must not be above maxReplicas, which is %d", high)
	}
	if count > 0 && count < size.Min {
		f.reject(countPath, count, "must not be below minReplicas, which is %d", size.Min)
	}
	return size
}

func (f *findings) checkPodCount(c choices) {
	pods := int64(c.size.Workers)
	if c.sparesAsked() > 0 {
		pods = int64(c.size.Max) + int64(c.sparesStarted()) // finalSize could overflow
	}
	if c.task.Leader != nil || c.needsStorePod() || c.needsCoordinatorPod() {
		pods++
	}
	if pods > MaxPods {
		f.reject(c.task.Workers.countPath, c.size.Workers, "the job would have %d pods; the limit is %d", pods, MaxPods)
	}
}

func (f *findings) readBackend(c choices) string {
	backend := c.rendezvousBackend()
	if layout := c.layout(); backend != string(kubeflowv1.BackendC10D) && layout != LayoutOutside && layout != LayoutOwn {
		f.reject(elasticPath.Child("rdzvBackend"), c.task.elastic.GetRdzvBackend(),
			"only c10d can run inside the job; set the option %s%s to the %s of your store", OptionPrefix, optRendezvous, outside)
	}
	return backend
}

var cleanPodPolicies = map[kubeflow.CleanPodPolicy]kubeflowv1.CleanPodPolicy{
	kubeflow.CleanPodPolicy_CLEANPOD_POLICY_NONE:    kubeflowv1.CleanPodPolicyNone,
	kubeflow.CleanPodPolicy_CLEANPOD_POLICY_RUNNING: kubeflowv1.CleanPodPolicyRunning,
	kubeflow.CleanPodPolicy_CLEANPOD_POLICY_ALL:     kubeflowv1.CleanPodPolicyAll,
}

func (f *findings) checkRunPolicy(policy *kubeflow.RunPolicy) {
	path := customPath.Child("runPolicy")
	f.rejectNegative(path.Child("ttlSecondsAfterFinished"), policy.GetTtlSecondsAfterFinished())
	f.rejectNegative(path.Child("activeDeadlineSeconds"), policy.GetActiveDeadlineSeconds())
	f.rejectNegative(path.Child("backoffLimit"), policy.GetBackoffLimit())
	if _, known := cleanPodPolicies[policy.GetCleanPodPolicy()]; !known {
		f.reject(path.Child("cleanPodPolicy"), int32(policy.GetCleanPodPolicy()), "is not a clean-pod policy")
	}
}

// checkPod reports each fault once, although the leader's pod and the workers' often share it.
func (f *findings) checkPod(pod *BasePod, shape Shape) {
	if pod == nil {
		return
	}
	spec := &pod.Template.Spec
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		path := field.NewPath("containers").Key(container.Name)
		if strings.TrimSpace(container.Image) == "" {
			f.addOnce(field.Invalid(path.Child("image"), container.Image, "must not be empty"))
		}
		if container.Name != pod.Primary && container.Name == shape.container() {
			f.addOnce(field.Invalid(path.Child("name"), container.Name, "the operator needs this name for the primary container"))
		}
	}
}

func (f *findings) addOnce(problem *field.Error) {
	if !slices.ContainsFunc(f.problems, func(known *field.Error) bool { return known.Error() == problem.Error() }) {
		f.problems = append(f.problems, problem)
	}
}

// advise warns about what will run, but not as its author may think.
func (f *findings) advise(c choices, workers *corev1.PodSpec) {
	if c.torchElastic() && !c.usesRuntime() {
		f.adviseOnTorchsRendezvous(c)
	}
	if c.line.Flytekit() && len(c.rendezvousConf) > 0 {
		f.warn("%s does not reach flytekit; set rdzv_configs in Elastic(...)", optRendezvousConf)
	}
	if c.line.Flytekit() && c.layout() == LayoutOutside {
		f.warn("flytekit uses one run id for all attempts and tasks of an execution, so the store at %s can serve only one of them", c.storeHost)
	}
	if c.replacesWorkers() && c.task.runPolicy.GetBackoffLimit() > 0 {
		f.warn("backoffLimit is not applied where workers are replaced; %s bounds restarts", optMaxReplacements)
	}
	if c.shape() == ShapePod && c.queue != "" {
		f.warn("%s is not applied, because the task runs as a single Pod; with the operator or the runtime, single-node job makes it a job", optQueue)
	}
	if c.shape() == ShapeOwnPods {
		f.adviseOnOwnPods(c)
	}
	if c.shape() == ShapePod && c.kueueQueue != "" {
		f.warn("the task runs as a single Pod, so its label %s counts only if Kueue's pod integration is on", kueue.QueueLabel)
	}
	if c.shape() != ShapePod {
		f.adviseOnNetwork(workers)
	}
	if !c.task.mpi {
		f.adviseOnTorchrun(c)
		f.adviseOnInterpreter(c)
	}
}

func (f *findings) adviseOnTorchsRendezvous(c choices) {
	size := c.finalSize()
	if size.Min < size.Max && c.task.elastic.GetMaxRestarts() == 0 {
		f.warn("max_restarts is 0, so this %d:%d task cannot outlive a worker until max_restarts is raised", size.Min, size.Max)
	}
	if c.sparesStarted() < c.sparesAsked() {
		f.warn("spares are not started, because without the runtime they can make torch restart all workers for ever; "+
			"to have them, give the task the runtime, which is off because %s", c.whyNoRuntime())
	}
}

func (f *findings) adviseOnNetwork(pod *corev1.PodSpec) {
	if pod.HostNetwork {
		f.warn("with hostNetwork, pods need dnsPolicy ClusterFirstWithHostNet, node names that resolve, and a node each")
	}
	if pod.Hostname != "" {
		f.warn("every worker has the hostname %q, under which its peers cannot reach it; leave hostname unset", pod.Hostname)
	}
}
