package simulation

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/ownpods"
	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
)

const (
	killedCode     = 137
	terminatedCode = 143
	maxBackOff     = 300
)

// pod is an object as the API server has it, and what truly runs for it.
type pod struct {
	fixtures.Pod
	slot      ownpods.Slot
	createdAt int
	removed   bool

	node      *node
	holdsNode bool
	// container is nil unless one runs. exit is the end of one, until the kubelet has reported it.
	container container
	exit      *exit
	log       log

	startAt, backOff int
	// killAt is the end of its grace period, from when the kubelet has begun to stop it.
	killAt        int
	markedUnready bool
	// fellSilent is true once Kubernetes or a coordinator has missed it.
	fellSilent bool
}

type container interface {
	// terminate is SIGTERM.
	terminate()
	// end lets go of all that it holds.
	end()
}

type exit struct {
	code, at int
	message  string
}

func newPod(object fixtures.Pod, now int) *pod {
	return &pod{Pod: object, slot: ownpods.IDOf(object.Pod).Slot, createdAt: now}
}

// edit returns the next version of the object, and leaves the last to those who have read it.
func (p *pod) edit() fixtures.Pod {
	next := *p.Pod.Pod
	next.Status, next.ResourceVersion = *p.Status.DeepCopy(), nextVersion(p)
	p.Pod.Pod = &next
	return p.Pod
}

func (p *pod) shortName() string { return p.Name[len(p.OwnerReferences[0].Name)+1:] }
func (p *pod) grace() int64      { return *p.Spec.TerminationGracePeriodSeconds }
func (p *pod) coordinates() bool { return p.slot == ownpods.CoordinatorSlot }

func (p *pod) ended() bool {
	return p.Status.Phase == corev1.PodSucceeded || p.Status.Phase == corev1.PodFailed
}

func (p *pod) isStopping() bool {
	return p.removed || p.DeletionTimestamp != nil || p.Spec.ActiveDeadlineSeconds != nil
}

func (p *pod) isLive() bool { return !p.isStopping() && !p.ended() }

func (p *pod) isReady() bool {
	return slices.ContainsFunc(p.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

func (w *world) runKubernetes() {
	for _, p := range w.api.pods {
		switch {
		case p.node == nil && !p.removed:
			w.schedule(p)
		case p.node == nil:
		case p.node.reports(w.now):
			w.syncPod(p)
		default:
			w.controlSilentNode(p)
		}
	}
	if w.propeller.informer != nil {
		w.propeller.watch() // before the pods that are gone are forgotten
	}
	w.api.pods = slices.DeleteFunc(w.api.pods, func(p *pod) bool {
		isGone := p.removed && p.container == nil
		if isGone {
			p.log.close()
			w.freeNode(p)
		}
		return isGone
	})
}

// syncPod does what the kubelet does.
func (w *world) syncPod(p *pod) {
	p.log.stream()
	if p.markedUnready {
		p.markedUnready = false
		p.edit().Condition(corev1.PodReady, corev1.ConditionTrue, "", "", w.now)
	}
	switch {
	case p.exit != nil:
		w.reportExit(p)
	case p.isStopping():
		w.stopPod(p)
	case p.ended():
		w.freeNode(p)
	case p.container != nil:
	case p.node.rejectsPods:
		p.edit().Rejected()
	case w.now >= p.startAt:
		w.startContainer(p)
	}
}

func (w *world) startContainer(p *pod) {
	p.edit().Running(w.now)
	if p.log = (log{}); p.coordinates() {
		p.container = w.startCoordinator(p)
	} else {
		p.container = w.startSupervisor(p)
	}
}

func (w *world) stopPod(p *pod) {
	switch {
	case p.container == nil && p.DeletionTimestamp != nil:
		w.api.remove(p)
	case p.container == nil && !p.ended():
		p.edit().Status.Phase = corev1.PodFailed
	case p.container == nil:
	case p.killAt == 0:
		p.killAt = w.now + int(p.grace())
		p.container.terminate()
	case w.now >= p.killAt, p.removed, p.DeletionTimestamp != nil && !p.DeletionTimestamp.After(w.time()):
		w.endContainer(p, killedCode, "")
	}
}

func (w *world) endContainer(p *pod, code int, message string) {
	p.container.end()
	p.container, p.exit = nil, &exit{code: code, at: w.now, message: message}
	w.note("%s exits %d %s", p.shortName(), code, strings.SplitN(message, "\n", 2)[0])
}

func (w *world) reportExit(p *pod) {
	p.log.close()
	edited := p.edit().Exited(int32(p.exit.code), p.exit.at, p.exit.message)
	if p.isStopping() && !p.ended() {
		edited.Status.Phase = corev1.PodFailed
	}
	p.exit, p.startAt, p.backOff = nil, w.now+p.backOff, min(max(2*p.backOff, 10), maxBackOff)
}
