package plugin

import (
	"context"
	"fmt"
	"iter"
	"net/url"
	"os"
	"path"
	"strings"

	"github.com/flyteorg/flyte/flytestdlib/storage"
)

const listPage = 1000

// list yields the files under a prefix, and ends after the first error.
func list(ctx context.Context, store storage.RawStore, prefix storage.DataReference) iter.Seq2[storage.DataReference, error] {
	return func(yield func(storage.DataReference, error) bool) {
		for cursor := storage.NewCursorAtStart(); !storage.IsCursorEnd(cursor); {
			files, next, err := store.List(ctx, prefix, listPage, cursor)
			if err == os.ErrNotExist { //nolint:errorlint // the in-memory store's word for "none"; a wrapped one is a real fault
				return
			}
			if err != nil {
				yield("", fmt.Errorf("listing %s: %w", prefix, err))
				return
			}
			for _, file := range files {
				if !yield(file, nil) {
					return
				}
			}
			cursor = next
		}
	}
}

// nameIn returns the name of a listed file that lies directly in the folder with the given key, and otherwise "".
// Each store has its own idea of a URL: AWS escapes nothing, and Azure even the slashes.
func nameIn(key string, listed storage.DataReference) string {
	unescaped, _ := url.PathUnescape(listed.String()) // "" if it was not escaped
	for _, spelling := range []string{listed.String(), unescaped} {
		if folder, name := path.Split(spelling); strings.HasSuffix(folder, "/"+key+"/") {
			return name
		}
	}
	return ""
}
