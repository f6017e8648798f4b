package diagnose

import (
	"strings"

	"github.com/flyte-elastic/flyte-elastic/go/internal/plaintext"
)

const (
	// codeUploadFailed is the code of every error file of the co-pilot. It passes on the error that a task left in
	// its outputs after usersError.
	codeUploadFailed = "OutputUploadFailed"
	usersError       = "User Error: "
)

// ErrorFile finds the cause in an error file, which flytekit or Flyte's co-pilot wrote.
func ErrorFile(code, message string) Cause {
	message = bothEnds(message)
	if code == codeUploadFailed {
		_, own, found := strings.Cut(message, usersError)
		if !found {
			return Cause{Kind: UploadFailed, Summary: "the outputs could not be uploaded: " + message, Detail: message}.bounded()
		}
		message = own
	}
	if e := readEnding(message, Exit{}); e.isStructured() {
		return e.cause().bounded()
	}
	return plainError(message).bounded()
}

// bothEnds shortens a message in the middle, since an exception's type comes before its text, however long that is.
func bothEnds(message string) string {
	if len(message) <= maxRead {
		return message
	}
	return plaintext.Start(message, maxRead/3) + "\n" + plaintext.End(message, maxRead/3)
}

func (e *ending) isStructured() bool {
	return len(e.suspects) > 0 || e.death.signal != 0 || e.report.rootAt >= 0
}

// plainError reads a message with no exception in it. Someone wrote it as an error, so it needs no telling words.
func plainError(message string) Cause {
	text := plaintext.Clean(message)
	if _, own, formatted := strings.Cut(text, "\nMessage:\n"); formatted {
		text = own
	}
	if text = strings.TrimSpace(text); text == "" {
		return Cause{Detail: message}
	}
	j := judge(&exception{message: strings.Split(plaintext.Start(text, maxDetail), "\n")})
	return j.cause(j.summary(), plaintext.Start(message, maxDetail-len("...")))
}
