// Package input reads the files that people give to the CLI, in the forms that their tools and editors save.
package input

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Limits on what is read. Aliases count at their expanded size.
const (
	MaxTemplateBytes = 16 << 20
	MaxConfigBytes   = 16 << 20
	MaxDumpBytes     = 256 << 20
	maxDepth         = 100
)

var (
	errTooDeep     = fmt.Errorf("it is nested more than %d levels deep", maxDepth)
	errNotText     = errors.New("it is not text in UTF-8, or in UTF-16 with a byte order mark")
	errRepeatedKey = errors.New("a key is repeated")
)

func errTooLarge(limit int) error {
	return fmt.Errorf("it is larger than the limit of %d MiB", limit>>20)
}

func readAtMost(reader io.Reader, limit int) ([]byte, error) {
	content, err := io.ReadAll(io.LimitReader(reader, int64(limit)+1))
	if len(content) > limit {
		return nil, errTooLarge(limit)
	}
	return content, err
}

// documents parses JSON or YAML into plain JSON values, one for each document.
func documents(content []byte, limit int) ([]any, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	if err != nil || !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
		return nil, errNotText
	}
	values, err := parse(text, limit)
	if err != nil {
		return nil, err
	}
	values = slices.DeleteFunc(values, func(value any) bool { return value == nil })
	if len(values) == 0 {
		return nil, errors.New("it is empty")
	}
	return values, nil
}

// parse tries JSON first, where the text starts like it, since YAML would take a // comment for content.
func parse(text []byte, limit int) ([]any, error) {
	start := bytes.TrimSpace(text)
	if len(start) == 0 || !bytes.ContainsAny(start[:1], "{[/") {
		return parseYAML(text, limit)
	}
	value, jsonErr := parseJSON(text)
	if jsonErr == nil {
		return []any{value}, nil
	}
	if errors.Is(jsonErr, errTooDeep) || errors.Is(jsonErr, errRepeatedKey) {
		return nil, jsonErr
	}
	if values, err := parseYAML(text, limit); err == nil && start[0] != '/' {
		return values, nil
	}
	return nil, jsonErr
}
