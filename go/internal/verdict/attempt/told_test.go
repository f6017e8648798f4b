package attempt_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
)

func TestALossIsNewsEvenInTheSecondOfAnEarlierOne(t *testing.T) {
	j := elastic(t)
	j.evict(10, "worker-2")
	require.Equal(t, []string{"worker-2"}, slots(j.at(10).Change.Lost))
	j.evict(10, "worker-0")
	require.Equal(t, []string{"worker-0"}, slots(j.at(11).Change.Lost))
	delete(j.pods, "worker-1")
	require.Empty(t, j.at(12).Change.Lost, "a loss that nobody saw is none of those before it")
}

func TestADeadNodesPodIsNewsWhenItIsTakenAway(t *testing.T) {
	j := elastic(t)
	j.pods["worker-0"].Silent(10)
	j.evict(100, "worker-1")
	require.Equal(t, []string{"worker-1"}, slots(j.at(101).Change.Lost))
	j.pods["worker-0"].Condition(corev1.DisruptionTarget, corev1.ConditionTrue, "DeletionByTaintManager", "", 310).Deleted(310)
	require.Equal(t, []string{"worker-0"}, slots(j.at(311).Change.Lost))
}
