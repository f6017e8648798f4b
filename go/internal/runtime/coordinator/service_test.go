package coordinator_test

import (
	"context"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/coordinator"
)

func TestACoordinatorLearnsFromDNSThatItIsReplaced(t *testing.T) {
	type answer struct {
		addresses []string
		err       error
	}
	own, other := answer{addresses: []string{"fd00::1", "10.0.0.1"}}, answer{addresses: []string{"10.0.0.2"}}
	none, outage := answer{err: &net.DNSError{IsNotFound: true}}, answer{err: &net.DNSError{IsTimeout: true}}
	for name, c := range map[string]struct {
		first, later answer
		leaves       bool
	}{
		"it stays":            {own, own, false},
		"it has a successor":  {own, other, true},
		"it has none yet":     {own, none, true},
		"DNS is down":         {own, outage, false},
		"it was never listed": {other, none, false},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
				defer cancel()
				began := time.Now()
				require.Equal(t, c.leaves, coordinator.AwaitRemoval(ctx, "10.0.0.1", func(context.Context) ([]string, error) {
					if time.Since(began) < 5*time.Minute {
						return c.first.addresses, c.first.err
					}
					return c.later.addresses, c.later.err
				}))
			})
		})
	}
}
