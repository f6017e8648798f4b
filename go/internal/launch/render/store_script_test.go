package render_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/config"
	"github.com/flyte-elastic/flyte-elastic/go/internal/diagnose"
	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
)

// rendezvous is what the agents write to the store, in the steps of testdata/scripted_torch.py.
type rendezvous struct {
	runID, steps string
	listsKeys    bool
}

// ranksZero runs the rendered store, and returns the agent that each of its reports names.
func (r rendezvous) ranksZero(t *testing.T, edits ...fixtures.Edit) (agents []string) {
	t.Helper()
	if _, err := exec.LookPath("python3"); err != nil {
		t.Skip("the store's script needs python3")
	}
	torch, err := os.ReadFile("testdata/scripted_torch.py")
	require.NoError(t, err)
	folder := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(folder, "torch"), 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(folder, "torch", "distributed.py"), torch, 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(folder, "torch", "__init__.py"), nil, 0o600))
	steps, err := json.Marshal(strings.Split(r.steps, ";"))
	require.NoError(t, err)

	_, store, _ := pytorchJob(t, fixtures.Template(t, "torchrun-container", append(edits, replaced)...), config.Config{})
	container, start := store.Spec.Containers[0], time.Now()
	script := exec.CommandContext(t.Context(), "python3", container.Args[slices.Index(container.Args, "-c"):]...)
	script.Env = append(os.Environ(), "PYTHONPATH="+folder, "RUN_ID="+r.runID, "STEPS="+string(steps), "LIST_KEYS="+strconv.FormatBool(r.listsKeys))
	log, err := script.CombinedOutput()
	require.NoError(t, err, string(log))

	_, reports, _ := strings.Cut(string(log), "listening on port 23456\n")
	for line := range strings.Lines(reports) {
		world, ok := diagnose.ReadStoreLog(line)
		require.True(t, ok, line)
		require.WithinRange(t, world.Formed, start.Add(-time.Second), time.Now())
		agents = append(agents, world.RankZero)
	}
	return agents
}

func TestWhatTheStoreReports(t *testing.T) {
	for name, c := range map[string]struct{ steps, want string }{
		"training":                    {"forming 0 a; complete 0 a b; complete 0 a b", ""},
		"one line for a round":        {"complete 0 a b; barrier 0; barrier 0; complete 0 a b", "a"},
		"rank 0 was dropped":          {"complete 0 a b; complete 0 - b; barrier 0", "a"},
		"rank 0 was never seen":       {"complete 0 - b; barrier 0", ""},
		"ranks before the round ends": {"forming 0 b; complete 0 a b; barrier 0", "a"},
		"a regroup":                   {"complete 0 b; forming 1 b; complete 1 a b; barrier 1", "a"},
		"an earlier round's barrier":  {"complete 0 a b; barrier 0; complete 1 c d", "a"},
		"two rounds' barriers":        {"complete 0 a b; barrier 0; complete 1 c d; barrier 1", "a c"},
		"an unknown state":            {"garbage 0; complete 0 a b; barrier 0", "a"},
		"a pickle that makes a call":  {"calling 0 a b; barrier 0", "a"},
		"a state that is too large":   {"huge 0 a b; barrier 0", ""},
	} {
		t.Run(name, func(t *testing.T) {
			require.Equal(t, c.want, strings.Join(rendezvous{runID: "none", steps: c.steps}.ranksZero(t), " "))
		})
	}
}

func TestTheStoreFindsTheRun(t *testing.T) {
	flag := fixtures.Command(nil, strings.Fields("torchrun --rdzv_id=flag fit.py"))
	variable := func(_ testing.TB, t *core.TaskTemplate) {
		t.GetContainer().Env = []*core.KeyValuePair{{Key: "PET_RDZV_ID", Value: "variable"}}
	}
	for name, c := range map[string]struct {
		rendezvous
		edits []fixtures.Edit
		want  string
	}{
		"flytekit's":                   {rendezvous{runID: "execution"}, nil, "a"},
		"a variable's":                 {rendezvous{runID: "variable"}, []fixtures.Edit{variable}, "a"},
		"a flag's":                     {rendezvous{runID: "flag"}, []fixtures.Edit{variable, flag}, "a"},
		"a hidden one":                 {rendezvous{runID: "hidden", listsKeys: true}, nil, "a"},
		"a hidden one, on older torch": {rendezvous{runID: "hidden"}, nil, ""},
	} {
		t.Run(name, func(t *testing.T) {
			c.steps = "complete 0 a b; barrier 0"
			require.Equal(t, c.want, strings.Join(c.ranksZero(t, c.edits...), " "))
		})
	}
}

func TestNothingExpandsInTheStoresScript(t *testing.T) {
	require.NotRegexp(t, `\$|\{\{`, strings.Join(storeOf(t).Spec.Containers[0].Args, " "))
}
