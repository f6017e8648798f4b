package diagnose

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

// downloadReason is what flytekit puts before the store's own error, after a blank line.
const downloadReason = "Original exception:"

var (
	downloadError = regexp.MustCompile(`Failed to get data from `)
	// codeFrame and codeArchive tell the code from the task's data. A termination message is too short for the frame.
	codeFrame   = regexp.MustCompile(`File ".*", line \d+, in download_distribution\b`)
	codeArchive = regexp.MustCompile(`Failed to get data from \S+/(fast[0-9a-f]{32}\.tar|script_mode\.tar|pkl)\.gz to `)

	// passingFailure is in the words of botocore, aiohttp, gcsfs and Azure's client.
	passingFailure = anyOf(
		`(?i)time(d )?out`,
		`(?i)(could not|cannot|failed to) connect|connect call failed|disconnected|connection ?(was )?(closed|reset|refused|abort|error)`,
		`(?i)name resolution|name or service not known|network is unreachable|no route to host|broken pipe`,
		`(?i)payload is not completed|incomplete ?read`,
		`(?i)service ?unavailable|internal ?(server )?error|bad gateway|backend error|slow ?down|reduce your request rate|too many requests|server ?busy`,
		`(\(|, |Error: |status[ =])(408|429|50[0234])(\)|,|$)`,
	)
	// lastingFailure comes inside a failure to connect.
	lastingFailure = regexp.MustCompile(`(?i)certificate.?verif`)
	// address may have any word in it.
	address = regexp.MustCompile(`\S*/\S*`)
)

// failedDownload finds a download of the task's code that may well work the next time. It looks at the whole chain,
// since flytekit tries again without credentials, which the store then forbids.
func (e *ending) failedDownload() (Cause, bool) {
	at := slices.IndexFunc(e.suspects, suspect.downloadsCode)
	if at < 0 {
		return Cause{}, false
	}
	download := e.suspects[at]
	for _, step := range slices.Backward(download.chain) {
		if lastingFailure.MatchString(step.text()) {
			break
		}
		if reason := step.reason(); passingFailure.MatchString(address.ReplaceAllString(reason, "")) {
			return Cause{Kind: DownloadFailed, Summary: "the task's code could not be downloaded: " + reason, Detail: download.withoutLibraries().detail()}, true
		}
	}
	return Cause{}, false
}

func (s suspect) downloadsCode() bool {
	final := s.final()
	return codeArchive.MatchString(final.text()) || downloadError.MatchString(final.text()) && codeFrame.MatchString(final.frames())
}

func (e *exception) reason() string {
	own, original, _ := strings.Cut(e.text(), downloadReason)
	return cmp.Or(strings.TrimSpace(original), own)
}

// withoutLibraries leaves out the frames of the store's client, which say nothing and run to several pages.
func (f *failure) withoutLibraries() *failure {
	short := &failure{}
	for _, e := range f.chain {
		kept := &exception{message: e.message, link: e.link}
		if frame := codeFrame.FindString(e.frames()); frame != "" {
			kept.trace = []string{plainHeader, "  " + frame}
		}
		short.chain = append(short.chain, kept)
	}
	return short
}
