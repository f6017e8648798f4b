// Package jsonfault words the errors of encoding/json for people who wrote YAML, and know no Go.
package jsonfault

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
)

// At returns the error from decoding the value at a path, with the path of the field that is at fault.
func At(path string, err error) error {
	words := strings.TrimPrefix(err.Error(), "json: ")
	if wrong := new(json.UnmarshalTypeError); errors.As(err, &wrong) {
		path = strings.Trim(path+"."+wrong.Field, ".")
		words = fmt.Sprintf("want %s, got %s", wanted(wrong.Type), cmp.Or(given[wrong.Value], wrong.Value))
	}
	if errors.Is(err, resource.ErrFormatWrong) || errors.Is(err, resource.ErrSuffix) || errors.Is(err, resource.ErrNumeric) {
		words = "each resource must be a quantity such as 500m or 4Gi"
	}
	if bad := new(time.ParseError); errors.As(err, &bad) {
		words = fmt.Sprintf("want a time such as 2026-03-01T10:00:00Z, got %q", bad.Value)
	}
	return errors.New(strings.TrimPrefix(path+": "+words, ": "))
}

var given = map[string]string{"object": "a map", "array": "a list", "string": "text", "number": "a number", "bool": "true or false"}

func wanted(t reflect.Type) string {
	switch t.Kind() {
	case reflect.Map, reflect.Struct:
		return given["object"]
	case reflect.Slice:
		return given["array"]
	case reflect.String:
		return given["string"]
	case reflect.Bool:
		return given["bool"]
	default:
		return "a whole number"
	}
}
