package snapshot

import (
	"fmt"

	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/manifest"
)

const (
	mebibyte = 1 << 20
	// courier is what the process that reaches the blob store may take. Unlike a snapshot, it does not give way.
	courier = 128 * mebibyte
	// reserve is left to the task.
	reserve = 64 * mebibyte
	// thinCache is so little file cache that the kernel will soon need the snapshots' pages instead.
	thinCache = 16 * mebibyte
)

// Memory is a container's, in bytes. Snapshots are in pages that the kernel takes back before it would kill the task.
type Memory struct {
	// Limit is what the container may use. Without one of its own, that counts half of what its node has to spare.
	Limit     int64
	IsLimited bool
	// Used has everything, Needed only what the task cannot do without, and Cache only files that can be read again.
	Used, Needed, Cache int64
}

// Room returns how many bytes of snapshots fit.
func (m Memory) Room() int64 { return m.Limit - m.Needed - reserve }

// HasRoomForCourier reports whether one may be started.
func (m Memory) HasRoomForCourier() bool { return m.Limit-m.Needed >= courier }

// IsCrowdedByFiles reports whether the kernel may take snapshots' pages only to cache more files. They are then worth
// defending. Once the cache is thin, the task needs them.
func (m Memory) IsCrowdedByFiles() bool {
	return m.IsLimited && m.Used > m.Limit/4*3 && m.Cache > thinCache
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
	if !m.IsLimited {
		return fmt.Sprintf("its node has no room for snapshots, which take %dMi in each pod", inMebibytes(footprint))
	}
	return fmt.Sprintf("its memory limit of %dMi has no room for snapshots; %dMi would do",
		m.Limit/mebibyte, inMebibytes(max(m.Needed+reserve, m.Limit-footprint+step)+footprint+footprint/8))
}
