package input

import (
	"bytes"
	"fmt"
	"io"
	"unicode"
)

// limit keeps the reading of one file within 2 GB of memory. Bytes alone cannot: an entry, which is a field or a
// list item, may take two bytes in the file and a thousand in memory.
type limit struct {
	bytes, entries int
	// advice says how to get under the limit.
	advice string
}

const maxDepth = 100

var (
	taskLimit   = limit{8 << 20, 100_000, "give it one task, or a package of fewer tasks"}
	configLimit = limit{1 << 20, 10_000, "keep only plugins.elastic and plugins.k8s"}
	dumpLimit   = limit{64 << 20, 1_000_000, "dump one execution: kubectl get pytorchjob,mpijob,pods -l execution-id=NAME -o yaml"}
)

var errTooDeep = fmt.Errorf("it is nested more than %d levels deep", maxDepth)

func (l limit) errTooLarge() error {
	return fmt.Errorf("it is larger than the limit of %d MiB; %s", l.bytes>>20, l.advice)
}

func (l limit) errTooManyEntries() error {
	return fmt.Errorf("it is larger than the limit of %d fields and list items; %s", l.entries, l.advice)
}

func checkDepth(depth int) error {
	if depth > maxDepth {
		return errTooDeep
	}
	return nil
}

func (l limit) read(reader io.Reader) ([]byte, error) {
	content, err := io.ReadAll(io.LimitReader(reader, int64(l.bytes)+1))
	if len(content) > l.bytes {
		return nil, l.errTooLarge()
	}
	return content, err
}

// budget adds up the parts of one file, so that YAML aliases and the members of an archive count at their full size.
type budget struct {
	limit          limit
	bytes, entries int
}

func newBudget(limit limit) *budget { return &budget{limit: limit} }

func (b *budget) spend(entries, size int) error {
	b.entries, b.bytes = b.entries+entries, b.bytes+size
	switch {
	case b.bytes > b.limit.bytes:
		return b.limit.errTooLarge()
	case b.entries > b.limit.entries:
		return b.limit.errTooManyEntries()
	default:
		return nil
	}
}

// jsonEntries is the most entries that the text can hold. The parsers take their memory before they can be asked,
// so this goes by punctuation alone, inside strings too.
func jsonEntries(text []byte) int { return countBytes(text, ",[{") }

// yamlEntries is jsonEntries for YAML, whose parser also keeps comments. A dash inside a word starts no entry.
func yamlEntries(text []byte) int {
	entries := countBytes(text, ",[{:?#")
	for afterDash := range bytes.SplitSeq(text, []byte("-")) {
		if insideWord := len(afterDash) > 0 && afterDash[0] > ' ' && afterDash[0] <= unicode.MaxASCII; !insideWord {
			entries++
		}
	}
	return entries
}

func countBytes(text []byte, set string) (count int) {
	for _, member := range []byte(set) {
		count += bytes.Count(text, []byte{member})
	}
	return count
}
