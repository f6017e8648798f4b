package plan_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
)

func TestLaunchersWaitLongerThanThePlugin(t *testing.T) {
	for timeout, want := range map[string]struct {
		torch   string
		horovod int64
	}{
		"40s":      {"900", 600},
		"20m":      {"1500", 1500},
		"2h":       {"7500", 7500},
		"0":        {"315360000", 315360000},
		"2562047h": {"315360000", 315360000},
	} {
		t.Run(timeout, func(t *testing.T) {
			option := "quorum-timeout=" + timeout
			conf := running("torchrun fit.py", fixtures.Options(option)).mustPlan(t).Torch.Conf
			require.Equal(t, map[string]string{"join_timeout": want.torch, "read_timeout": want.torch}, conf)
			require.Equal(t, want.horovod, task("horovod", fixtures.Options(option, "min-workers=2")).mustPlan(t).Horovod.TimeoutSeconds)
		})
	}
}

func TestTheTasksOwnTorchrunTimeoutsWin(t *testing.T) {
	g := running("torchrun fit.py", variable("PET_RDZV_CONF", "join_timeout=10,read_timeout=20"), fixtures.Options("rendezvous-conf=read_timeout=30"))
	require.Equal(t, map[string]string{"join_timeout": "10", "read_timeout": "30"}, g.mustPlan(t).Torch.Conf)
}

func TestOnlyFlytekitsDefaultElasticTimeoutGivesWay(t *testing.T) {
	for name, c := range map[string]struct {
		line, quorumTimeout string
		kept                bool
	}{
		"flytekit's default":       {"--elastic-timeout 1200 pyflyte-execute", "20m", false},
		"a default that is enough": {"--elastic-timeout 1200 pyflyte-execute", "1m", true},
		"the user's value":         {"--elastic-timeout 60 pyflyte-execute", "20m", true},
		"a later flag":             {"--elastic-timeout 1200 --elastic-timeout=60 pyflyte-execute", "20m", true},
		"no flytekit":              {"--elastic-timeout 1200 python fit.py", "20m", true},
	} {
		t.Run(name, func(t *testing.T) {
			options := fixtures.Options("min-workers=2", "quorum-timeout="+c.quorumTimeout)
			p := task("horovod", options, fixtures.Command(nil, strings.Fields("horovodrun "+c.line))).mustPlan(t)
			require.Equal(t, c.kept, strings.Contains(strings.Join(p.Horovod.Line, " "), "--elastic-timeout"))
		})
	}
}
