package simulation

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// informer is one propeller's cache. It sees every change in order, and may see it late.
type informer struct {
	cache.Cache
	handler  toolscache.ResourceEventHandler
	template *corev1.PodTemplate
	// sent are the pods as of the last change that is on its way.
	sent    map[*pod]*corev1.Pod
	pending []func()
}

func (i *informer) send(p *pod) {
	before, after := i.sent[p], p.Pod.Pod
	switch {
	case p.removed && before != nil:
		delete(i.sent, p)
		i.pending = append(i.pending, func() { i.handler.OnDelete(after) })
	case p.removed || before == after:
	case before == nil:
		i.sent[p], i.pending = after, append(i.pending, func() { i.handler.OnAdd(after, false) })
	default:
		i.sent[p], i.pending = after, append(i.pending, func() { i.handler.OnUpdate(before, after) })
	}
}

func (i *informer) catchUp(template *corev1.PodTemplate) {
	for _, deliver := range i.pending {
		deliver()
	}
	i.template, i.pending = template, nil
}

func (i *informer) Get(_ context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	return readTemplate(i.template, key, into)
}

func (i *informer) GetInformer(context.Context, client.Object, ...cache.InformerGetOption) (cache.Informer, error) {
	return podInformer{cache: i}, nil
}

type podInformer struct {
	cache.Informer
	cache *informer
}

func (i podInformer) AddEventHandler(handler toolscache.ResourceEventHandler) (toolscache.ResourceEventHandlerRegistration, error) {
	i.cache.handler = handler
	return i, nil
}

func (podInformer) HasSynced() bool { return true }
