package wire

import (
	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/snapshot"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/manifest"
)

// Keeping is how a pod stands with snapshots. It is zero where it takes none.
type Keeping struct {
	snapshot.Holder
	// Unrestored is a snapshot that the ranks in its seat have failed to restore. They wait to be started again.
	Unrestored manifest.ID `json:"unrestored,omitzero"`
	// HasCompiled is true once its ranks have a compile cache.
	HasCompiled bool `json:"hasCompiled,omitempty"`
}

// Custody is what a pod owes to the snapshots that it holds, once any pod has had a notice.
type Custody string

// The custodies. With none, a pod that has had a notice writes them to the blob store before it goes.
const (
	// Write has a pod that stays write them there too.
	Write Custody = "write"
	// WriteLater has it do so once training goes on, since enough workers are there for that.
	WriteLater Custody = "write-later"
	// Relieved may go at once, since pods that stay hold them.
	Relieved Custody = "relieved"
	// Awaited stays a while, since its successors are to fetch them.
	Awaited Custody = "awaited"
)

// Origin returns what the seat's generation puts into the names of its snapshots.
func (s Seat) Origin() manifest.Origin {
	return manifest.Origin{Generation: s.Generation, Errors: s.Errors, Workers: s.Workers, Ranks: s.Ranks}
}

// Raised reports whether the task's own code has given up, after which it expects to go back to its own checkpoint.
func (f Failure) Raised() bool {
	return (f.Blame == OwnError || f.Blame == Unexplained) && f.ExitCode > 0
}
