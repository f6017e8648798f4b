package input

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/tidwall/jsonc"
	"sigs.k8s.io/json"
)

var errNotJSON = errors.New("it is not valid JSON")

// parseJSON allows comments and trailing commas.
func parseJSON(text []byte, limit limit) (any, error) {
	if jsonEntries(text) > limit.entries {
		return nil, limit.errTooManyEntries()
	}
	var value any
	repeated, err := json.UnmarshalStrict(jsonc.ToJSON(text), &value, json.DisallowDuplicateFields)
	if isSyntax, offset := json.SyntaxErrorOffset(err); isSyntax {
		return nil, fmt.Errorf("%w: line %d: %w", errNotJSON, lineAt(text, offset), err)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errNotJSON, err)
	}
	if len(repeated) > 0 {
		return nil, fmt.Errorf("%w: %w", errRepeatedKey, repeated[0])
	}
	return newBudget(limit).plain(value, 0)
}

func lineAt(text []byte, offset int64) int {
	return 1 + bytes.Count(text[:min(int(offset), len(text))], []byte("\n"))
}
