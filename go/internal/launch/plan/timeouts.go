package plan

import (
	"maps"
	"strconv"
	"time"

	"k8s.io/utils/ptr"

	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/command"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/terms"
	"github.com/flyte-elastic/flyte-elastic/go/internal/timing"
)

// flytekitElasticTimeout is the --elastic-timeout that HorovodJob writes when the user has chosen none.
const flytekitElasticTimeout = 1200

func (c choices) quorumTimeoutOrDefault() time.Duration {
	return ptr.Deref(c.quorumTimeout, terms.DefaultQuorumTimeout)
}

// launcherTimeout is the seconds for which torch or Horovod may wait for workers, so that quorum-timeout ends first.
func (c choices) launcherTimeout(atLeast time.Duration) int64 {
	timeout := c.quorumTimeoutOrDefault()
	if timeout == 0 || timeout >= timing.ForEver {
		return int64(timing.ForEver.Seconds())
	}
	return int64(max(timeout+timing.LauncherMargin, atLeast).Seconds())
}

// torchrunConf merges the timeouts, the container's PET_RDZV_CONF, which the job's replaces, and the option.
func (c choices) torchrunConf() map[string]string {
	if c.layout() == LayoutOwn {
		return maps.Clone(c.rendezvousConf)
	}
	timeout := strconv.FormatInt(c.launcherTimeout(timing.MinTorchTimeout), 10)
	conf, own := map[string]string{"read_timeout": timeout, "join_timeout": timeout}, defaultOptions()
	if variable := c.torchrun.Container[command.Conf]; variable.Known() && parseRendezvousConf(&own, variable.Value) == nil {
		maps.Copy(conf, own.rendezvousConf)
	}
	maps.Copy(conf, c.rendezvousConf)
	return conf
}

// dropFlytekitTimeout removes flytekit's default, which as a flag would win over a longer timeout in the environment.
func (r *horovodrun) dropFlytekitTimeout(timeout int64) {
	if timeout > flytekitElasticTimeout && r.has("--elastic-timeout", strconv.Itoa(flytekitElasticTimeout)) {
		r.drop("--elastic-timeout")
	}
}
