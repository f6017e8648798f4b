// Package manifest names snapshots, and describes their parts. Those that were written to the blob store are stored
// data: add fields, and never change the meaning of one.
package manifest

import (
	"errors"
	"fmt"
	"hash/crc32"
	"iter"
	"regexp"
	"slices"
)

const (
	// Version changes only if a reader of an older one would be misled.
	Version = 1
	// ChunkSize is how many bytes one checksum covers.
	ChunkSize = 1 << 20
	// MaxSharers is how many workers have a slice of the state that all ranks share. It bounds the peers of a restore.
	MaxSharers = 16

	maxWorkers = 1 << 14
	maxRanks   = 1 << 26
	maxSize    = 1 << 40
)

var (
	fitPattern   = regexp.MustCompile(`^[0-9a-f-]{1,64}$`)
	piecePattern = regexp.MustCompile(`^[0-9]{1,8}\.[a-z0-9-]{1,24}$`)
	castagnoli   = crc32.MakeTable(crc32.Castagnoli)
)

// ID names the state of all ranks at one step.
type ID struct {
	// Fit tells the task's trainings apart. The ranks work it out.
	Fit  string `json:"fit"`
	Step int    `json:"step"`
	// TakenAt is in Unix milliseconds. It is later than that of the snapshot from which the ranks resumed.
	TakenAt int64 `json:"takenAt"`
	Origin
}

// Origin is the generation that took a snapshot.
type Origin struct {
	Generation int `json:"generation"`
	// Errors counts the earlier generations in which the task raised one.
	Errors  int `json:"errors"`
	Workers int `json:"workers"`
	Ranks   int `json:"ranks"`
}

// Part is what the ranks of one worker gave: what only they have, or their slice of what all have.
type Part struct {
	ID     ID   `json:"snapshot"`
	Worker int  `json:"worker"`
	Shared bool `json:"shared,omitempty"`
}

// Manifest lists the pieces of a part.
type Manifest struct {
	Version int  `json:"flyteElasticSnapshot"`
	Part    Part `json:"part"`
	// Follows is the TakenAt of the fit's last snapshot that counted, or 0.
	Follows int64   `json:"follows,omitempty"`
	Pieces  []Piece `json:"pieces"`
}

// Piece is some bytes from one rank. What they mean is the shim's business.
type Piece struct {
	// Name starts with the rank and a dot.
	Name string `json:"name"`
	Size int64  `json:"size"`
	// Key is set for a piece that may be the same in the next snapshot, as a file is. Equal keys mean equal bytes.
	Key string `json:"key,omitempty"`
	// Sums has one for each chunk.
	Sums []uint32 `json:"sums"`
}

// Sum returns a chunk's checksum.
func Sum(chunk []byte) uint32 { return crc32.Checksum(chunk, castagnoli) }

// Sharers returns how many workers have a shared part.
func (o Origin) Sharers() int { return min(o.Workers, MaxSharers) }

// Processes returns how many ranks each worker has.
func (o Origin) Processes() int { return o.Ranks / o.Workers }

// PartsOf returns the parts that one worker gives.
func (id ID) PartsOf(worker int) []Part {
	if worker < id.Sharers() {
		return []Part{{ID: id, Worker: worker}, {ID: id, Worker: worker, Shared: true}}
	}
	return []Part{{ID: id, Worker: worker}}
}

// Parts yields all that make the snapshot whole.
func (id ID) Parts() iter.Seq[Part] {
	return func(yield func(Part) bool) {
		for worker := range id.Workers {
			for _, part := range id.PartsOf(worker) {
				if !yield(part) {
					return
				}
			}
		}
	}
}

// Piece returns the one with that name.
func (m Manifest) Piece(name string) (Piece, error) {
	if i := slices.IndexFunc(m.Pieces, func(p Piece) bool { return p.Name == name }); i >= 0 {
		return m.Pieces[i], nil
	}
	return Piece{}, fmt.Errorf("%s has no piece %s", m.Part.Name(), name)
}

// Check refuses a name that no generation gives.
func (id ID) Check() error {
	isEven := id.Workers >= 1 && id.Workers <= maxWorkers && id.Ranks >= id.Workers && id.Ranks <= maxRanks && id.Ranks%id.Workers == 0
	if !fitPattern.MatchString(id.Fit) || !isEven || min(id.Step, id.Generation, id.Errors) < 0 || id.TakenAt <= 0 {
		return errors.New("a snapshot's name is impossible")
	}
	return nil
}

// Check refuses a part that its snapshot does not have.
func (p Part) Check() error {
	if p.Worker < 0 || p.Worker >= p.ID.Workers || p.Shared && p.Worker >= p.ID.Sharers() {
		return errors.New("the snapshot has no such part")
	}
	return p.ID.Check()
}

// Check refuses a piece that could not be held, or written under its name.
func (p Piece) Check() error {
	if !piecePattern.MatchString(p.Name) || p.Size < 0 || p.Size > maxSize {
		return errors.New("a piece's name or size is impossible")
	}
	return nil
}

// Check refuses a manifest that is not of that part, or that does not cover all its bytes.
func (m Manifest) Check(of Part) error {
	if m.Version != Version || m.Part != of {
		return errors.New("the manifest is of another part, or of a later version of the runtime")
	}
	for _, piece := range m.Pieces {
		if piece.Check() != nil || int64(len(piece.Sums)) != (piece.Size+ChunkSize-1)/ChunkSize {
			return errors.New("the manifest has an impossible piece")
		}
	}
	return of.Check()
}
