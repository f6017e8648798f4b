// Package input reads the files that people give to the CLI, in the forms that their tools and editors save.
package input

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"slices"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

var (
	errNotText     = errors.New("it is not text in UTF-8, or in UTF-16 with a byte order mark")
	errRepeatedKey = errors.New("a key is repeated")
)

func readDocuments(reader io.Reader, limit limit) ([]any, error) {
	content, err := limit.read(reader)
	if err != nil {
		return nil, err
	}
	return documents(content, limit)
}

// documents parses JSON or YAML into plain JSON values, one for each document.
func documents(content []byte, limit limit) ([]any, error) {
	text, _, err := transform.Bytes(transform.Chain(unicode.BOMOverride(transform.Nop), encoding.UTF8Validator), content)
	if err != nil {
		return nil, errNotText
	}
	values, err := parse(text, limit)
	if errors.Is(err, errNotJSON) || errors.Is(err, errNotYAML) {
		return nil, cmp.Or(blameControlCharacter(text, limit), err)
	}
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
func parse(text []byte, limit limit) ([]any, error) {
	start := bytes.TrimSpace(text)
	startsWithComment := bytes.HasPrefix(start, []byte("/"))
	startsWithBracket := bytes.IndexAny(start, "{[") == 0
	if !startsWithComment && !startsWithBracket {
		return parseYAML(text, limit)
	}
	value, jsonErr := parseJSON(text, limit)
	if jsonErr == nil {
		return []any{value}, nil
	}
	if mayBeYAML := startsWithBracket && errors.Is(jsonErr, errNotJSON); !mayBeYAML {
		return nil, jsonErr
	}
	values, err := parseYAML(text, limit)
	if errors.Is(err, errNotYAML) {
		return nil, jsonErr
	}
	return values, err
}
