package input

import (
	"fmt"
	"math"
	"time"
)

// plain returns a parsed value with only the types that JSON has, and charges the budget for it. It reuses the
// value's lists and maps.
func (b *budget) plain(value any, depth int) (any, error) {
	switch value := value.(type) {
	case []any:
		return b.plainList(value, depth+1)
	case map[string]any:
		return b.plainMap(value, depth+1)
	case map[any]any:
		return b.plainMap(withTextKeys(value), depth+1)
	case string:
		return value, b.spend(0, len(value))
	case time.Time:
		return value.Format(time.RFC3339Nano), nil
	case float64:
		if math.IsInf(value, 0) || math.IsNaN(value) {
			return fmt.Sprint(value), nil
		}
	}
	return value, nil
}

func (b *budget) plainList(list []any, depth int) (_ []any, err error) {
	if err := checkDepth(depth); err != nil {
		return nil, err
	}
	for i, item := range list {
		if list[i], err = b.plain(item, depth); err != nil {
			return nil, err
		}
	}
	return list, b.spend(len(list), 0)
}

func (b *budget) plainMap(object map[string]any, depth int) (_ map[string]any, err error) {
	if err := checkDepth(depth); err != nil {
		return nil, err
	}
	keyBytes := 0
	for key, item := range object {
		keyBytes += len(key)
		if object[key], err = b.plain(item, depth); err != nil {
			return nil, err
		}
	}
	return object, b.spend(len(object), keyBytes)
}

func withTextKeys(object map[any]any) map[string]any {
	converted := make(map[string]any, len(object))
	for key, item := range object {
		converted[fmt.Sprint(key)] = item
	}
	return converted
}
