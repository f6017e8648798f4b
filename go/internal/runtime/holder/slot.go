package holder

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/manifest"
)

var pageSize = int64(os.Getpagesize())

// slot is the memory for one piece. It is used again, since new pages cost far more than a copy.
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
	// isLent has all but the chunk that is being written lent to the kernel. Otherwise unlent bytes have been written.
	isLent bool
	unlent int64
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

// clear ends a loan, since a page that is written is no longer lent.
func (s *slot) clear(size int64) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.size, s.filled, s.canary, s.isLent = size, 0, 0, false
}

// lend leaves out a chunk that may be being written, since its checksum would then be that of what the kernel has left.
func (s *slot) lend() error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.isLent {
		return nil
	}
	s.isLent, s.unlent = true, 0
	if s.users == 0 || s.filled == s.size {
		return lendPages(s.pages)
	}
	return errors.Join(lendPages(s.pages[:s.filled]), lendPages(s.pages[min(s.filled+manifest.ChunkSize, int64(len(s.pages))/pageSize*pageSize):]))
}

func (s *slot) state() (isLent bool, unlent int64) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.isLent, s.unlent
}

// fill returns the checksums of what it has read.
func (s *slot) fill(from io.Reader) (sums []uint32, _ error) {
	for chunk := range slices.Chunk(s.pages[:s.size], manifest.ChunkSize) {
		_, err := io.ReadFull(from, chunk)
		sums = append(sums, manifest.Sum(chunk))
		if err = errors.Join(err, s.add(chunk)); err != nil {
			return nil, err
		}
	}
	return sums, nil
}

func (s *slot) add(chunk []byte) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.filled, s.canary = s.filled+int64(len(chunk)), s.canary+firstWords(chunk)
	if s.isLent {
		return lendPages(chunk)
	}
	s.unlent = max(s.unlent, s.filled)
	return nil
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
