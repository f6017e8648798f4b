package manifest

import (
	"fmt"
	"strconv"
	"strings"
)

// An attempt's place in the blob store has these files. A part's manifest is written after its pieces.
//
//	FIT_STEP_TAKENAT_GENERATION_ERRORS_WORKERS_RANKS/own-0/0.state
//	FIT_STEP_TAKENAT_GENERATION_ERRORS_WORKERS_RANKS/own-0.json
//	error-MILLISECONDS
const (
	errorPrefix = "error-"
	numbers     = "%d_%d_%d_%d_%d_%d"
)

// Folder returns the name of the snapshot's.
func (id ID) Folder() string {
	return id.Fit + "_" + fmt.Sprintf(numbers, id.Step, id.TakenAt, id.Generation, id.Errors, id.Workers, id.Ranks)
}

// Name tells the part from the snapshot's others.
func (p Part) Name() string {
	if p.Shared {
		return "shared-" + strconv.Itoa(p.Worker)
	}
	return "own-" + strconv.Itoa(p.Worker)
}

// File returns the path of the part's manifest.
func (p Part) File() string { return p.ID.Folder() + "/" + p.Name() + ".json" }

// FileOf returns the path of one of the part's pieces.
func (p Part) FileOf(piece string) string { return p.ID.Folder() + "/" + p.Name() + "/" + piece }

// ErrorFile returns the name of the empty file which says that the task raised an error at that time.
func ErrorFile(atMilli int64) string { return errorPrefix + strconv.FormatInt(atMilli, 10) }

// ReadErrorFile is the reverse of ErrorFile.
func ReadErrorFile(path string) (atMilli int64, is bool) {
	atMilli, _ = strconv.ParseInt(strings.TrimPrefix(path, errorPrefix), 10, 64)
	return atMilli, path == ErrorFile(atMilli)
}

// SnapshotOf returns the snapshot to which a file belongs.
func SnapshotOf(path string) (id ID, is bool) {
	folder, _, _ := strings.Cut(path, "/")
	fit, rest, _ := strings.Cut(folder, "_")
	id.Fit = fit
	_, err := fmt.Sscanf(rest, numbers, &id.Step, &id.TakenAt, &id.Generation, &id.Errors, &id.Workers, &id.Ranks)
	return id, err == nil && id.Check() == nil && id.Folder() == folder
}
