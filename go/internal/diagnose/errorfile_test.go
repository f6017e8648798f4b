package diagnose

import (
	"strings"
	"testing"
)

func TestErrorFile(t *testing.T) {
	const user = "USER:RuntimeError"
	recoverable := "FlyteRecoverableException: " + childrenReport(child(1, 1, caught(peerGone)))
	for name, c := range map[string]struct {
		code, message string
		want          want
	}{
		"empty":              {user, "", want{}},
		"plain":              {user, "the shard is odd\nsee the log", want{TaskError, "the shard is odd"}},
		"plain, a lost peer": {user, peerGone, lostPeer},
		"no exception":       {user, "Traceback (most recent call last):\n\n  File \"a.py\", line 1, in f\n\nMessage:\n\n    odd shard\n", want{TaskError, "odd shard"}},
		"a signal":           {user, flytekitError(childFailed(child(0, -11, "")), "ChildFailedError: "), segfault},
		"a bare exit":        {user, flytekitError(childFailed(child(0, 3, "")), "ChildFailedError: "), want{}},
		"a report as text":   {user, flytekitError(caught(recoverable), recoverable), lostPeer},
		"a huge message":     {user, flytekitError(caught(bug+strings.Repeat("\n  size mismatch for a layer", 30000)), "..."), theBug},
		"co-pilot":           {"OutputUploadFailed", "file not found at path [/var/outputs/loss]", want{UploadFailed, "/var/outputs/loss"}},
		"co-pilot's network": {"OutputUploadFailed", "write: connection reset by peer", want{UploadFailed, "reset"}},
		"through co-pilot":   {"OutputUploadFailed", "User Error: odd shard", want{TaskError, "odd shard"}},
	} {
		t.Run(name, func(t *testing.T) { c.want.check(t, ErrorFile(c.code, c.message)) })
	}
}
