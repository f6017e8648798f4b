package holder

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/manifest"
)

var pageSize = int64(os.Getpagesize())

// slot is the memory for one piece. All but the chunk that is being written is lent to the kernel, so that it never
// costs the task its memory. It is used again, since new pages cost far more than a copy.
type slot struct {
	pages []byte

	// The shelf guards these. users counts the parts that have it, and those who are reading it.
	size      int64
	users     int
	idleSince time.Time

	mutex  sync.Mutex
	filled int64
	// canary is the sum of the first word of each page that is filled.
	canary uint64
}

// withHeadroom lets a slot take the same piece of later snapshots, which may grow a little.
func withHeadroom(size int64) int64 { return size + size/8 + 16*pageSize }

func newSlot(size int64) (*slot, error) {
	pages, err := mapPages(int(withHeadroom(size)))
	return &slot{pages: pages}, err
}

func (s *slot) suits(size int64) bool {
	return size+pageSize <= int64(len(s.pages)) && int64(len(s.pages)) <= withHeadroom(withHeadroom(size))
}

func (s *slot) clear(size int64) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.size, s.filled, s.canary = size, 0, 0
}

// fill returns the checksums of what it has read.
func (s *slot) fill(from io.Reader) (sums []uint32, _ error) {
	for chunk := range slices.Chunk(s.pages[:s.size], manifest.ChunkSize) {
		_, err := io.ReadFull(from, chunk)
		sum, canary := manifest.Sum(chunk), firstWords(chunk)
		if refused := lend(chunk); refused != nil {
			return nil, fmt.Errorf("the kernel cannot be lent memory, so snapshots could cost the task its own: %w", refused)
		}
		if err != nil {
			return nil, err
		}
		sums = append(sums, sum)
		s.mutex.Lock()
		s.filled, s.canary = s.filled+int64(len(chunk)), s.canary+canary
		s.mutex.Unlock()
	}
	return sums, nil
}

// touch finds nearly any loss of pages, though only a checksum finds all. The kernel keeps pages that were touched
// lately, for as long as it has others to take.
func (s *slot) touch() (isIntact bool) {
	s.mutex.Lock()
	filled, canary := s.filled, s.canary
	s.mutex.Unlock()
	return firstWords(s.pages[:filled]) == canary
}

func firstWords(pages []byte) (sum uint64) {
	for i := int64(0); i+8 <= int64(len(pages)); i += pageSize {
		sum += binary.NativeEndian.Uint64(pages[i:])
	}
	return sum
}

func (s *slot) from(offset int64) io.Reader { return bytes.NewReader(s.pages[offset:s.size]) }

// sendInPlace needs no buffer, but a page may go between its check and its write. So the reader must check too.
func (s *slot) sendInPlace(to io.Writer, piece manifest.Piece, offset int64) error {
	for chunk := range slices.Chunk(s.pages[offset:s.size], manifest.ChunkSize) {
		if manifest.Sum(chunk) != piece.Sums[offset/manifest.ChunkSize] {
			return errDamaged
		}
		if _, err := to.Write(chunk); err != nil {
			return err
		}
		offset += int64(len(chunk))
	}
	return nil
}
