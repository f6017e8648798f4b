package holder

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/procfs"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/timing"
)

// cachedFile is one of a compile cache. A Folder that is not absolute is below each pod's own temporary one.
type cachedFile struct {
	Folder string `json:"folder"`
	Name   string `json:"name"`
	Size   int64  `json:"size"`
}

type cacheListing struct {
	// CPU is what native code was compiled for.
	CPU   string       `json:"cpu"`
	Files []cachedFile `json:"files"`
}

// compileCache gives a pod that has yet to train the files that its peers' compilers have made. They hold the native
// code too, which torch's own export of its cache leaves to be compiled again.
type compileCache struct {
	mutex   sync.Mutex
	folders []string
	// source is the peer that is being copied from, until stop is called.
	source string
	stop   context.CancelFunc
}

var cpuFeatures = sync.OnceValue(func() string {
	system, _ := procfs.NewDefaultFS()
	if all, _ := system.CPUInfo(); len(all) > 0 {
		return all[0].ModelName + " " + strings.Join(all[0].Flags, " ")
	}
	return ""
})

func (f cachedFile) root() string {
	if filepath.IsAbs(f.Folder) {
		return f.Folder
	}
	return filepath.Join(os.TempDir(), f.Folder)
}

func (c *compileCache) note(folders []string) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for _, folder := range folders {
		if below, err := filepath.Rel(os.TempDir(), folder); err == nil && filepath.IsLocal(below) {
			folder = below
		}
		if !slices.Contains(c.folders, folder) {
			c.folders = append(c.folders, folder)
		}
	}
}

func (c *compileCache) known() []string {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return slices.Clone(c.folders)
}

func (c *compileCache) exists() bool { return len(c.known()) > 0 }

// list is empty while a compiler is at work, since that writes its files in place. Locks and precompiled headers, which
// are large, serve only to compile.
func (c *compileCache) list() cacheListing {
	listing, isStill := cacheListing{CPU: cpuFeatures()}, true
	for _, folder := range c.known() {
		_ = fs.WalkDir(os.DirFS(cachedFile{Folder: folder}.root()), ".", func(name string, entry fs.DirEntry, err error) error {
			if err != nil || name == "locks" || name == "precompiled_headers" {
				return fs.SkipDir
			}
			if info, err := entry.Info(); err == nil && info.Mode().IsRegular() {
				isStill = isStill && time.Since(info.ModTime()) >= timing.CompileCachePoll
				listing.Files = append(listing.Files, cachedFile{Folder: folder, Name: name, Size: info.Size()})
			}
			return nil
		})
	}
	if !isStill {
		listing.Files = nil
	}
	return listing
}

func (c *compileCache) send(peer *line, file cachedFile) error {
	if !slices.Contains(c.known(), file.Folder) {
		return peer.refuse(errors.New("that is no compile cache"))
	}
	content, err := os.OpenInRoot(file.root(), file.Name)
	if err != nil {
		return peer.refuse(err)
	}
	defer content.Close() //nolint:errcheck // it was only read
	if info, err := content.Stat(); err != nil || info.Size() != file.Size {
		return peer.refuse(errors.New("the file has changed"))
	}
	if err := peer.send(peerAnswer{}); err != nil {
		return err
	}
	_, err = io.CopyN(peer, content, file.Size)
	return err
}

// follow keeps copying from a peer, until it is given another or none. A copy that is under way is finished.
func (c *compileCache) follow(ctx context.Context, source string, dial func(context.Context, string) (*line, error)) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if source == c.source {
		return
	}
	if c.source != "" {
		c.stop()
	}
	if c.source = source; source == "" {
		return
	}
	following, stop := context.WithCancel(ctx)
	c.stop = stop
	go func() {
		for following.Err() == nil {
			if peer, err := dial(ctx, source); err == nil {
				_ = copyCache(peer) // the next round tries again, and without it the ranks compile by themselves
				peer.hangUp()
			}
			time.Sleep(timing.CompileCachePoll)
		}
	}()
}

func copyCache(peer *line) error {
	var answer peerAnswer
	if err := peer.ask(peerRequest{Do: listCompiled}, &answer); err != nil {
		return err
	}
	for _, file := range answer.Cache.Files {
		path := filepath.Join(file.root(), file.Name)
		isForAnotherCPU := filepath.Ext(path) == ".so" && answer.Cache.CPU != cpuFeatures()
		if _, err := os.Lstat(path); err == nil || isForAnotherCPU || !filepath.IsLocal(file.Name) {
			continue
		}
		if err := peer.ask(peerRequest{Do: sendCompiled, File: file}, &peerAnswer{}); err != nil {
			return err
		}
		if err := writeWhole(path, peer, file.Size); err != nil {
			return err
		}
	}
	return nil
}

// writeWhole hides the file until it is all there, by a name that torch passes over.
func writeWhole(path string, from io.Reader, size int64) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return err
	}
	aside, err := os.CreateTemp(filepath.Dir(path), ".copying-")
	if err != nil {
		return err
	}
	defer os.Remove(aside.Name()) //nolint:errcheck // it has usually been renamed
	_, err = io.CopyN(aside, from, size)
	if err = errors.Join(err, aside.Close()); err != nil {
		return err
	}
	return os.Rename(aside.Name(), path)
}
