package plugin

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestALossThatNobodySawIsNotTakenForAnOldOne(t *testing.T) {
	a := launchOwnPods(newFakeCluster(t), 4).runNewPods(1)
	dead := a.pods["worker-0"].Silent(10).Deleted(20)
	dead.Finalizers = []string{"example.com/dead-node"}
	a.put(dead.Pod)
	require.Equal(t, 1, a.runNewPods(20).told("Pod "+dead.Name))

	a.remove(a.pods["worker-1"].Pod)
	require.NoError(t, a.restart())
	a.runNewPods(30)
	require.Equal(t, []int{1, 1}, []int{a.told("Pod " + dead.Name), a.told("A pod of the job was deleted")})
}

func TestLossesThatNobodySawAreCountedBesideOneThatIsNamed(t *testing.T) {
	a := launchOwnPods(newFakeCluster(t), 4).runNewPods(1)
	evicted := a.pods["worker-0"].Evicted(10)
	evicted.Finalizers = []string{"example.com/slow"}
	a.put(evicted.Pod)
	a.remove(a.pods["worker-1"].Pod)
	require.NoError(t, a.restart())
	require.Equal(t, 1, a.runNewPods(11).told("2 pods were lost in all"))
}
