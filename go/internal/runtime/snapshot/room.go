package snapshot

import (
	"fmt"
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/timing"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/manifest"
)

const (
	mebibyte = 1 << 20
	// courier is what the process that reaches the blob store may take. Unlike a snapshot, it does not give way.
	courier = 128 * mebibyte
	// reserve is left to the task.
	reserve = 64 * mebibyte
	// plenty is the least that counts as that, however small the whole.
	plenty = 2048 * mebibyte
	// fastestGrowth is in bytes a second.
	fastestGrowth = 16 << 30
	// thinCache is so little file cache that the kernel will soon need the snapshots' pages instead.
	thinCache = 16 * mebibyte
)

// Memory is a container's and its node's, in bytes.
//
// Snapshots never cost the task its memory. Unless it has plenty, their pages are lent to the kernel, which takes them back
// before it would kill the task.
type Memory struct {
	// Limit is 0 for a container without one, and so are the next three.
	Limit int64
	// Used has everything, Needed only what the kernel cannot take back, and Cache only files that can be read again.
	Used, Needed, Cache      int64
	NodeTotal, NodeAvailable int64
	// Unlent is what snapshots have of Needed.
	Unlent int64
}

// spare is what the task leaves. Without a limit, that counts half of what its node has available.
func (m Memory) spare() int64 {
	if m.Limit == 0 {
		return (m.NodeAvailable + m.Unlent) / 2
	}
	return m.Limit - m.Needed + m.Unlent
}

// Room returns how many bytes of snapshots fit.
func (m Memory) Room() int64 { return m.spare() - reserve }

// HasRoomForCourier reports whether one may be started.
func (m Memory) HasRoomForCourier() bool { return m.spare() >= courier }

// HasPlenty reports whether, with that much more in use, the task would take far longer to fill the rest than the holder
// takes to see it and lend its pages. A lent page may be taken for no good reason, as by a node that trims its caches.
func (m Memory) HasPlenty(more int64) bool {
	isPlenty := func(free, total int64) bool { return free-more >= max(plenty, total/4) }
	return isPlenty(m.NodeAvailable, m.NodeTotal) && (m.Limit == 0 || isPlenty(m.Limit-m.Needed, m.Limit))
}

// NextLook returns how long the holder may leave the memory alone: less than any task takes to fill what is free. Each
// look reads several files, which at the shortest pause takes a hundredth of a CPU.
func (m Memory) NextLook() time.Duration {
	free := m.NodeAvailable
	if m.Limit > 0 {
		free = min(free, m.Limit-m.Needed)
	}
	return min(max(time.Duration(free/(fastestGrowth/1000))*time.Millisecond, timing.MemoryPoll), timing.PageCheck)
}

// IsCrowdedByFiles reports whether the kernel may take lent pages only to cache more files. They are then worth
// defending. Once the cache is thin, the task needs them.
func (m Memory) IsCrowdedByFiles() bool {
	return m.Limit > 0 && m.Used > m.Limit/4*3 && m.Cache > thinCache
}

// Footprint returns what a pod holds if each of its ranks gives that many bytes, and its files once: two snapshots of
// its own, and two of another pod's.
func Footprint(origin manifest.Origin, given, files int64) int64 {
	return int64(min(origin.Workers, 2)) * (2*given*int64(origin.Processes()) + files)
}

// Shortage says how much memory would do for a footprint.
func (m Memory) Shortage(footprint int64) string {
	const step = 64 * mebibyte
	inMebibytes := func(bytes int64) int64 { return (bytes + step - 1) / step * step / mebibyte }
	if m.Limit == 0 {
		return fmt.Sprintf("its node has no room for snapshots, which take %dMi in each pod", inMebibytes(footprint))
	}
	return fmt.Sprintf("its memory limit of %dMi has no room for snapshots; %dMi would do",
		m.Limit/mebibyte, inMebibytes(max(m.Needed-m.Unlent+reserve, m.Limit-footprint+step)+footprint+footprint/8))
}
