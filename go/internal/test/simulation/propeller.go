package simulation

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	pluginscore "github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	"github.com/flyteorg/flyte/flytepropeller/events"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-elastic/flyte-elastic/test/flyteadmin"
)

// resyncTime is propeller's default for a workflow that nothing wakes.
const resyncTime = 10

// Surroundings are what a propeller gives the plugin.
type Surroundings struct {
	Cache     cache.Cache
	Live      client.Client
	Clientset kubernetes.Interface
	Clock     clock.PassiveClock
	Wake      pluginscore.EnqueueOwner
}

// Loader returns the plugin of a propeller that has just started.
type Loader func(context.Context, Surroundings) (pluginscore.Plugin, error)

type propeller struct {
	t         *testing.T
	world     *world
	load      Loader
	execution *execution
	admin     flyteadmin.Admin
	witness   witness

	// plugin and informer are nil while it is down.
	plugin   pluginscore.Plugin
	informer *informer
	sink     events.EventSink
	woken    atomic.Bool
	// dying has it stop after its next round, with that round's state unsaved.
	dying                          bool
	downUntil, staleUntil, roundAt int

	// last is the phase that it has saved, and verdict the first ending that the plugin gave, saved or not.
	last, verdict pluginscore.PhaseInfo
	// finalizedAt is 0 until then.
	finalizedAt int
}

func newPropeller(t *testing.T, w *world, load Loader) *propeller {
	return &propeller{t: t, world: w, load: load, execution: newExecution(t, w.task.template(t)), witness: witness{ran: map[*pod]bool{}}}
}

func (p *propeller) tick() {
	w := p.world
	p.witness.noteRestarts(w.api.pods)
	if w.now < p.downUntil || p.finalizedAt != 0 {
		return
	}
	if p.plugin == nil {
		p.start()
	} else if w.now >= p.staleUntil && !w.oneIn(4) {
		p.informer.catchUp(w.api.template)
	}
	if p.woken.Swap(false) || w.now-p.roundAt >= resyncTime {
		p.round()
		w.api.admitCreated()
	}
}

func (p *propeller) start() {
	api := p.world.api
	p.informer = &informer{sent: map[*pod]*corev1.Pod{}}
	wake := func(types.NamespacedName) error { p.woken.Store(true); return nil }
	var err error
	p.plugin, err = p.load(p.t.Context(), Surroundings{Cache: p.informer, Live: api, Clientset: clientset{api: api}, Clock: p.world.clock, Wake: wake})
	require.NoError(p.t, err)
	p.sink, err = p.admin.NewSink(p.t.Context())
	require.NoError(p.t, err)
	p.watch()
	p.informer.catchUp(api.template)
	p.woken.Store(true)
}

func (p *propeller) watch() {
	for _, pod := range p.world.api.pods {
		p.informer.send(pod)
	}
}

func (p *propeller) stop() {
	for _, pod := range p.world.api.pods {
		pod.log.close()
	}
	p.plugin, p.informer, p.dying = nil, nil, false
}

// round sends an event and then saves the state, only with a new phase or version, as propeller does.
func (p *propeller) round() {
	w := p.world
	p.roundAt, p.execution.written = w.now, nil
	transition, err := p.plugin.Handle(p.t.Context(), p.execution)
	synctest.Wait()
	require.NoError(p.t, err)
	info := transition.Info()
	w.checkPhase(info)
	changed := info.Phase() != p.last.Phase() || info.Version() != p.last.Version()
	if changed && (!p.dying || w.now%2 == 0) {
		p.send(info)
	}
	switch {
	case p.dying:
		w.note("propeller dies before it has saved %s", info.Phase())
		p.downUntil = w.disturbFor(oneOf(w, 1, 5, 30, 120))
		p.stop()
	case changed:
		p.save(info)
	default:
		p.checkTimeline()
	}
}

func (p *propeller) save(info pluginscore.PhaseInfo) {
	p.world.note("%s %s", info.Phase(), strings.Join(reasonsOf(info), " | "))
	p.last, p.execution.saved = info, p.execution.written
	p.woken.Store(true)
	if info.Phase() == pluginscore.PhaseRetryableFailure {
		require.NoError(p.t, p.plugin.Abort(p.t.Context(), p.execution))
	}
	if info.Phase().IsTerminal() {
		require.NoError(p.t, p.plugin.Finalize(p.t.Context(), p.execution))
		synctest.Wait()
		p.finalizedAt = p.world.now
	}
}
