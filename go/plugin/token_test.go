package plugin

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/setup"
	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
	"github.com/flyte-elastic/flyte-elastic/test/workflows"
)

func (c *fakeCluster) secrets() []corev1.Secret {
	var list corev1.SecretList
	require.NoError(c.t, c.client().List(c.t.Context(), &list))
	return list.Items
}

func variable(pod client.Object, name string) corev1.EnvVar {
	env := pod.(*corev1.Pod).Spec.Containers[0].Env
	if i := slices.IndexFunc(env, func(v corev1.EnvVar) bool { return v.Name == name }); i >= 0 {
		return env[i]
	}
	return corev1.EnvVar{}
}

func TestTheTokenIsOnlyInASecretThatTheJobOwns(t *testing.T) {
	for kind, c := range map[string]*fakeCluster{"PodTemplate": newFakeCluster(t), "PyTorchJob": newFakeCluster(t).installOperator()} {
		job := launchOwnPods(c, 2).object(firstAttempt)
		require.Len(t, c.secrets(), 1)
		secret := c.secrets()[0]
		require.Equal(t, kind, secret.OwnerReferences[0].Kind)
		require.Equal(t, job.GetUID(), secret.OwnerReferences[0].UID)
		require.Len(t, secret.Data["token"], 26)
		written, err := json.Marshal(job)
		require.NoError(t, err)
		require.Contains(t, string(written), `"secretKeyRef":{"name":"`+secret.Name+`","key":"token"}`)
		require.NotContains(t, string(written), string(secret.Data["token"]))
	}
}

func TestASecretThatFailsAtFirstIsCreatedInALaterRound(t *testing.T) {
	c := newFakeCluster(t)
	c.refuse = func(object client.Object) error {
		return map[bool]error{true: errors.New("etcd is away")}[kindOf(object).Kind == "Secret"]
	}
	a := launchOwnPods(c, 2)
	require.Empty(t, c.secrets())
	c.refuse, c.denied = nil, []string{"create secrets/"} // the job refers to it, whatever a dry run says now
	a.runNewPods(1)
	require.Len(t, c.secrets(), 1)
}

func TestAPodWaitsForItsSecret(t *testing.T) {
	a := launchOwnPods(newFakeCluster(t), 2)
	a.settle()
	missing := `secret "` + firstAttempt + `-flyte-elastic" not found`
	pod := a.created("master-0", 1).On("node").Waiting("CreateContainerConfigError").Pod
	pod.Status.ContainerStatuses[0].State.Waiting.Message = missing
	a.put(pod)
	a.at(60)
	require.Nil(t, a.settle().last().GetError())
	a.at(200)
	require.Contains(t, a.settle().failure().GetMessage(), missing)
}

func TestWithoutTheRightToSecretsATaskOnlySavesOnANotice(t *testing.T) {
	c := newFakeCluster(t)
	c.denied = []string{"create secrets/"}
	a := launchOwnPods(c, 2).runNewPods(1)
	require.Empty(t, c.secrets())
	require.Contains(t, a.timeline()[0], "Warning: the task has no snapshots, and only saves on a notice, because its Secret cannot be created")
	worker, coordinator := a.object(firstAttempt+"-worker-0"), a.object(firstAttempt+"-master-0")
	require.Equal(t, "checkpoint", variable(worker, setup.KeepStateVariable).Value)
	require.Len(t, variable(worker, setup.TokenVariable).Value, 26)
	require.Equal(t, variable(worker, setup.TokenVariable), variable(coordinator, setup.TokenVariable))
}

func TestAnAttemptIsToldWhereAllEarlierOnesKeptTheirSnapshots(t *testing.T) {
	p := newPropeller(newFakeCluster(t))
	p.config = fixtures.WithRuntime
	p.submit(workflows.Execution{Task: fixtures.Template(t, "elastic-1-str")}).settle()
	var places []string
	for _, name := range []string{"execution-n0-0", "execution-n0-1", "execution-n0-2"} {
		places = slices.Insert(places, 0, p.task.OutputWriter().GetRawOutputPrefix().String()+"/_flytesnapshots")
		pod := p.object(name)
		require.Contains(t, places[0], name)
		require.Equal(t, places, strings.Split(variable(pod, setup.PlacesVariable).Value, "\n"))
		require.NoError(t, p.client().Delete(t.Context(), pod))
		p.settle()
	}
}
