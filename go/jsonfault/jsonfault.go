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
		words = fmt.Sprintf("want %s, got %s", cmp.Or(wanted[wrong.Type.Kind()], "a whole number"), cmp.Or(given[wrong.Value], wrong.Value))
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

var wanted = map[reflect.Kind]string{
	reflect.Map: given["object"], reflect.Struct: given["object"], reflect.Slice: given["array"], reflect.String: given["string"], reflect.Bool: given["bool"],
}
