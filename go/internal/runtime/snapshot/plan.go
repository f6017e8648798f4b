package snapshot

import (
	"cmp"
	"slices"

	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/manifest"
)

// maxResharded keeps a plan within a message. The shim has a larger sharded training keep its size.
const maxResharded = 128

// Plan is what one pod is told of the snapshots. It is never modified.
type Plan struct {
	// Partner is the pod that keeps a copy of its parts. A world of one has none.
	Partner string `json:"partner,omitempty"`
	// Offers are those from which its ranks may resume, the latest fit's first.
	Offers []Offer       `json:"offers,omitempty"`
	Spoilt []manifest.ID `json:"spoilt,omitempty"`
}

// Offer is a whole snapshot, with those of its parts that one pod has a use for.
type Offer struct {
	ID      manifest.ID `json:"snapshot"`
	Sources []Source    `json:"sources"`
	// Shards has a holder of each worker's own part, for ranks that lay shards out for another number of workers.
	Shards []string `json:"shards,omitempty"`
}

// Source says where a part is to be had.
type Source struct {
	Worker int      `json:"worker"`
	Shared bool     `json:"shared,omitempty"`
	From   []string `json:"from"`
	// Keep is true if the pod is to be one of its holders. Otherwise only its ranks need it.
	Keep bool `json:"keep,omitempty"`
}

// Part returns the one that a source is about.
func (o Offer) Part(s Source) manifest.Part {
	return manifest.Part{ID: o.ID, Worker: s.Worker, Shared: s.Shared}
}

// OfferFor returns the snapshot from which a fit is to resume.
func (p *Plan) OfferFor(fit string) (Offer, bool) {
	if i := slices.IndexFunc(p.Offers, func(o Offer) bool { return o.ID.Fit == fit }); i >= 0 {
		return p.Offers[i], true
	}
	return Offer{}, false
}

// Holders returns where a part is to be had.
func (p *Plan) Holders(part manifest.Part) []string {
	offer, _ := p.OfferFor(part.ID.Fit)
	for _, source := range offer.Sources {
		if offer.Part(source) == part {
			return source.From
		}
	}
	if offer.ID == part.ID && !part.Shared && part.Worker < len(offer.Shards) {
		return offer.Shards[part.Worker : part.Worker+1]
	}
	return nil
}

// Plans returns one for each seat of a new generation. All offer the same snapshots, so no rank resumes from another step.
func (c Census) Plans(seated []Holder, needs Needs) []*Plan {
	chosen, plans := c.Choose(needs), make([]*Plan, len(seated))
	for seat := range plans {
		plans[seat] = &Plan{Spoilt: needs.Spoilt}
	}
	for seat, partner := range partners(seated) {
		if partner != seat {
			plans[seat].Partner = seated[partner].Address
		}
		for _, id := range chosen {
			offer := c.offer(id, slices.Concat(inherited(id, partner, len(seated)), inherited(id, seat, len(seated))))
			if id.Workers != len(seated) && id.Workers <= maxResharded {
				offer.Shards = c.firstHolders(id)
			}
			plans[partner].Offers = append(plans[partner].Offers, offer)
		}
	}
	return plans
}

// inherited returns the workers of a snapshot from whose own parts a seat's ranks go on. In a smaller world those may be
// several, and in a larger one some seats have the same.
func inherited(id manifest.ID, seat, seats int) (workers []int) {
	for worker := seat % id.Workers; worker < id.Workers; worker += seats {
		workers = append(workers, worker)
	}
	return workers
}

func (c Census) firstHolders(id manifest.ID) (addresses []string) {
	for worker := range id.Workers {
		addresses = append(addresses, c.sources[manifest.Part{ID: id, Worker: worker}][0])
	}
	return addresses
}

// offer has all shared parts, and the own parts of the workers whose parts the pod is to keep.
func (c Census) offer(id manifest.ID, keeps []int) Offer {
	offer := Offer{ID: id}
	add := func(source Source) {
		source.From, source.Keep = c.sources[offer.Part(source)], slices.Contains(keeps, source.Worker)
		offer.Sources = append(offer.Sources, source)
	}
	for _, worker := range slices.Compact(keeps) {
		add(Source{Worker: worker})
	}
	for worker := range id.Sharers() {
		add(Source{Worker: worker, Shared: true})
	}
	return offer
}

// partners gives each seat another, on another machine as far as there are any. Each is the partner of one.
func partners(seated []Holder) []int {
	ring, onMachine, largest := make([]int, len(seated)), map[string]int{}, 0
	for seat, holder := range seated {
		onMachine[holder.Machine]++
		ring[seat], largest = seat, max(largest, onMachine[holder.Machine])
	}
	slices.SortStableFunc(ring, func(a, b int) int { return cmp.Compare(seated[a].Machine, seated[b].Machine) })
	if largest == len(seated) {
		largest = 1
	}
	chosen := make([]int, len(seated))
	for i, seat := range ring {
		chosen[seat] = ring[(i+largest)%len(ring)]
	}
	return chosen
}
