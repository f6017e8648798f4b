package coordinator

import (
	"context"
	"errors"
	"net"
	"slices"
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/timing"
)

// Lookup returns the addresses behind the name of the coordinator's Service.
type Lookup func(context.Context) ([]string, error)

// AwaitRemoval returns true once Kubernetes has taken the pod with this address out of its Service, and false if the
// context ends first. A coordinator whose kubelet hangs learns in no other way that it is being replaced, and its workers
// would train on beside its successor's.
//
// It reads nothing into a DNS that fails, that never had the address, or whose caches may be older than the pod.
func AwaitRemoval(ctx context.Context, address string, lookup Lookup) bool {
	wasListed := false
	for wait := timing.Lookup; ; wait = timing.ServiceCheck {
		select {
		case <-ctx.Done():
			return false
		case <-time.After(wait):
		}
		addresses, err := lookup(ctx)
		if failure, failed := errors.AsType[*net.DNSError](err); failed && !failure.IsNotFound {
			continue
		}
		isListed := slices.Contains(addresses, address)
		if wasListed && !isListed {
			return true
		}
		wasListed = isListed
	}
}
