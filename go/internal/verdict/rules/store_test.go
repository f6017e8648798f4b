package rules_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/outcome"
	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
)

func TestNoLogOutweighsTheStoresReport(t *testing.T) {
	for name, log := range map[string]string{
		"control": fixtures.LeftBarrier, "empty": "", "redirected": "starting torchrun\n",
		"wrapper": fixtures.LeftBarrier + "training done\n", "wrapper with step": fixtures.LeftBarrier + "step 2/2: sync logs\n",
		"wandb": fixtures.LeftBarrier + "wandb: Run summary:\nwandb: epoch 3\nwandb: loss 0.12\n",
	} {
		t.Run(name, func(t *testing.T) {
			w := torchrun(t).training()
			w.storeReports("worker-0")
			w.evict("worker-0", 100) // propeller is away until the barrier has passed
			delete(w.pods, "worker-0")
			for _, name := range w.workers() {
				w.finish(400, name)
				w.logs[w.pods[name].Name] = log
			}
			wantResult(t, w, 401, "SYSTEM")
		})
	}
}

func TestTheStoreIsAskedAboutALossThatIsSeenLate(t *testing.T) {
	w := torchrun(t).training()
	w.storeReports("worker-0")
	w.evict("worker-0", 100)
	delete(w.pods, "worker-0")
	wantResult(t, w, 225, "SYSTEM")
}

func TestTheStore(t *testing.T) {
	t.Run("is evicted", func(t *testing.T) {
		w := replacing(t).training()
		w.evict("master-0", 10)
		w.raise("worker-0", 11, fixtures.StoreGone)
		w.fails(12, retryable, outcome.RendezvousLost, system, "master-0", "evicted")
	})
	t.Run("is replaced while propeller is down", func(t *testing.T) {
		w := replacing(t).training()
		w.create("master-0", 30).Running(31)
		w.fails(40, retryable, outcome.RendezvousLost, system, "was deleted")
	})
	t.Run("has no torch", func(t *testing.T) {
		w := replacing(t).acknowledge()
		w.create("master-0", 1).Exited(1, 3, "ModuleNotFoundError: No module named 'torch'")
		require.Contains(t, w.fails(4, permanent, outcome.RendezvousLost, user, "flyte-elastic/rendezvous-image").Message, "No module named 'torch'")
	})
	t.Run("times out", func(t *testing.T) {
		w := fixedPair(t).training()
		w.raise("worker-0", 70, fixtures.StoreGone)
		w.raise("worker-1", 70, fixtures.StoreGone)
		require.Contains(t, w.fails(71, retryable, outcome.RendezvousLost, system).Message, "raise read_timeout")
	})
}
