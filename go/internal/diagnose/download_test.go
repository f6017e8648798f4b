package diagnose

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const boxDrawing = `[─│╭╮╰╯❱]`

// The logs are those of pyflyte-fast-execute against a store that fails.
func TestCapturedDownloads(t *testing.T) {
	for name, w := range map[string]want{
		"timeout":   {DownloadFailed, "could not be downloaded: Read timeout on endpoint URL"},
		"refused":   {DownloadFailed, "Could not connect to the endpoint URL"},
		"busy":      {DownloadFailed, "Service Unavailable"},
		"missing":   {TaskError, "task execution code was not found"},
		"forbidden": {TaskError, "Forbidden"},
	} {
		t.Run(name, func(t *testing.T) {
			log, err := os.ReadFile(filepath.Join("..", "..", "..", "testdata", "downloads", name+".txt"))
			require.NoError(t, err)
			got := Crash(string(log), Exit{Code: 1})
			w.check(t, got)
			assert.NotRegexp(t, boxDrawing, got.Detail)
			// The runtime passes on only the detail.
			w.check(t, Crash(got.Detail, Exit{Code: 1}))
			for cut := 2040; cut < 2056; cut++ {
				assert.NotRegexp(t, boxDrawing, Crash(string(log[len(log)-cut:]), Exit{Code: 1}).Detail)
			}
		})
	}
}

func TestWhichDownloadsPass(t *testing.T) {
	const code = "gs://timeouts/fast503a4e1f0c9d4b7e8a6f5d3c2b1a0e9f.tar.gz"
	failed := func(object, reason string) string {
		return "FlyteDownloadDataException: SYSTEM:DownloadDataError: error=Failed to get data from " + object +
			" to /root/ (recursive=False).\n\nOriginal exception: " + reason
	}
	checkCrashes(t, map[string]crashCase{
		"no frame is left":    {richBox(failed(code, "Backend Error, 503")), 1, want{DownloadFailed, "Backend Error"}},
		"without rich":        {raised(failed(code, "Temporary failure in name resolution")), 1, want{DownloadFailed, "name resolution"}},
		"an empty reason":     {caught("TimeoutError") + handling + raised(failed(code, "")), 1, want{DownloadFailed, "TimeoutError"}},
		"busy, then unsigned": {caught("OSError: [Errno 16] Service Unavailable") + handling + raised(failed(code, "Access Denied")), 1, want{DownloadFailed, "Unavailable"}},
		"forbidden":           {raised(failed(code, "Forbidden: "+code)), 1, want{TaskError, "Failed to get data"}},
		"a bad certificate":   {raised(failed(code, "Cannot connect to host s:443 [SSLCertVerificationError: certificate verify failed]")), 1, want{TaskError, "Failed"}},
		"the task's own data": {raised(failed("s3://data/shard-7.tar.gz", "Read timeout")), 1, want{TaskError, "shard-7"}},
	})
}

func TestRichTracebackIsPlain(t *testing.T) {
	const drawn = `╭───── Traceback (most recent call last) ──────╮
│ in _run_module_as_main:198                   │
│                                              │
│ /app/a/folder/with/a/rather/long/name/versio │
│ 2/fit.py:31 in                               │
│ train_one_epoch                              │
│                                              │
│   30 │   for batch in loader:                │
│ ❱ 31 │   │   loss = step(batch)              │
│   32                                         │
│                                              │
│ ╭─────── locals ───────╮                     │
│ │ batch = [1, 2]       │                     │
│ ╰──────────────────────╯                     │
╰──────────────────────────────────────────────╯
`
	const plain = `Traceback (most recent call last):
  File "<unknown>", line 198, in _run_module_as_main
  File "/app/a/folder/with/a/rather/long/name/versio2/fit.py", line 31, in train_one_epoch
    loss = step(batch)
`
	assert.Equal(t, plain+bug, Crash(drawn+bug, Exit{Code: 1}).Detail)
	assert.Equal(t, strings.TrimSpace(plain), Crash(drawn, Exit{Code: 139}).Detail)
}
