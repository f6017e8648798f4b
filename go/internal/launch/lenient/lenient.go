// Package lenient fills protobuf messages from JSON-like values, as people and SDKs of any version write them.
//
// It goes field by field, since protojson alone stops at the first fault, gives no path, and cannot tolerate a new
// field without also dropping a mistyped enum value.
package lenient

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/structpb"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Decode fills the targets from body, giving each key to the first target that has it. It warns of keys that look
// misspelt, and is silent about other unknown ones: a newer SDK may have written them.
func Decode(path *field.Path, body *structpb.Struct, targets ...proto.Message) (problems field.ErrorList, warnings []string) {
	var (
		d        decoder
		messages []protoreflect.Message
	)
	for _, target := range targets {
		messages = append(messages, target.ProtoReflect())
	}
	d.message(path, body, messages...)
	return d.problems, d.warnings
}

// LikelyMeant returns the name that a word looks like a misspelling of, or "".
func LikelyMeant(word string, names []string) string {
	plain := strings.NewReplacer("_", "", "-", "")
	word = plain.Replace(strings.ToLower(word))
	best, bestDistance := "", min(3, len(word)/3+1)
	for _, name := range names {
		if len(word) > len(name)+bestDistance {
			continue
		}
		if distance := levenshtein.ComputeDistance(word, plain.Replace(strings.ToLower(name))); distance < bestDistance {
			best, bestDistance = name, distance
		}
	}
	return best
}

type decoder struct {
	problems field.ErrorList
	warnings []string
}

func (d *decoder) message(path *field.Path, body *structpb.Struct, targets ...protoreflect.Message) {
	seen := map[protoreflect.FullName]string{}
	for _, key := range slices.Sorted(maps.Keys(body.GetFields())) {
		target, descriptor := findField(key, targets)
		if descriptor == nil {
			d.warnIfMisspelt(path, key, targets)
			continue
		}
		value := body.GetFields()[key]
		if _, null := value.GetKind().(*structpb.Value_NullValue); null {
			continue
		}
		slot := descriptor.FullName()
		if oneof := descriptor.ContainingOneof(); oneof != nil {
			slot = oneof.FullName()
		}
		if rival, taken := seen[slot]; taken {
			d.problems = append(d.problems, field.Forbidden(path.Child(key), "cannot stand beside "+rival))
			continue
		}
		seen[slot] = key
		d.field(path.Child(descriptor.JSONName()), value, target, descriptor)
	}
}

func (d *decoder) field(path *field.Path, value *structpb.Value, target protoreflect.Message, descriptor protoreflect.FieldDescriptor) {
	object, list := value.GetStructValue(), value.GetListValue()
	switch {
	case descriptor.IsMap() && object != nil && isPlainMessage(descriptor.MapValue()) && descriptor.MapKey().Kind() == protoreflect.StringKind:
		for _, key := range slices.Sorted(maps.Keys(object.GetFields())) {
			d.object(path.Key(key), object.GetFields()[key], target.Mutable(descriptor).Map().Mutable(protoreflect.ValueOfString(key).MapKey()).Message())
		}
	case descriptor.IsList() && list != nil && isPlainMessage(descriptor):
		for i, item := range list.GetValues() {
			d.object(path.Index(i), item, target.Mutable(descriptor).List().AppendMutable().Message())
		}
	case !descriptor.IsMap() && !descriptor.IsList() && isPlainMessage(descriptor):
		d.object(path, value, target.Mutable(descriptor).Message())
	default:
		d.leaf(path, value, target, descriptor)
	}
}

func (d *decoder) object(path *field.Path, value *structpb.Value, target protoreflect.Message) {
	if value.GetStructValue() == nil {
		d.problems = append(d.problems, field.Invalid(path, brief(value), "must be an object"))
		return
	}
	d.message(path, value.GetStructValue(), target)
}

func (d *decoder) leaf(path *field.Path, value *structpb.Value, target protoreflect.Message, descriptor protoreflect.FieldDescriptor) {
	if descriptor.Kind() == protoreflect.StringKind || descriptor.IsMap() && descriptor.MapValue().Kind() == protoreflect.StringKind {
		value = asText(value)
	}
	single := target.New().Interface()
	text, err := protojson.Marshal(&structpb.Struct{Fields: map[string]*structpb.Value{descriptor.JSONName(): value}})
	if err != nil || protojson.Unmarshal(text, single) != nil {
		d.problems = append(d.problems, field.Invalid(path, brief(value), "must be "+describe(descriptor)))
		return
	}
	proto.Merge(target.Interface(), single)
}

// isPlainMessage excludes the well-known types, which have JSON forms of their own.
func isPlainMessage(descriptor protoreflect.FieldDescriptor) bool {
	return descriptor.Message() != nil && descriptor.Message().FullName().Parent() != "google.protobuf"
}

// asText quotes the numbers and booleans that YAML makes of unquoted text.
func asText(value *structpb.Value) *structpb.Value {
	switch kind := value.GetKind().(type) {
	case *structpb.Value_NumberValue:
		return structpb.NewStringValue(strconv.FormatFloat(kind.NumberValue, 'f', -1, 64))
	case *structpb.Value_BoolValue:
		return structpb.NewStringValue(strconv.FormatBool(kind.BoolValue))
	case *structpb.Value_ListValue:
		list := &structpb.ListValue{}
		for _, item := range kind.ListValue.GetValues() {
			list.Values = append(list.Values, asText(item))
		}
		return structpb.NewListValue(list)
	case *structpb.Value_StructValue:
		object := &structpb.Struct{Fields: map[string]*structpb.Value{}}
		for key, item := range kind.StructValue.GetFields() {
			object.Fields[key] = asText(item)
		}
		return structpb.NewStructValue(object)
	default:
		return value
	}
}

// brief keeps a large value out of a message.
func brief(value *structpb.Value) any {
	if proto.Size(value) > 200 {
		return field.OmitValueType{}
	}
	return value.AsInterface()
}

func findField(key string, targets []protoreflect.Message) (protoreflect.Message, protoreflect.FieldDescriptor) {
	for _, target := range targets {
		fields := target.Descriptor().Fields()
		if descriptor := cmp.Or(fields.ByJSONName(key), fields.ByTextName(key)); descriptor != nil {
			return target, descriptor
		}
	}
	return nil, nil
}

func (d *decoder) warnIfMisspelt(path *field.Path, key string, targets []protoreflect.Message) {
	var names []string
	for _, target := range targets {
		fields := target.Descriptor().Fields()
		for i := range fields.Len() {
			names = append(names, fields.Get(i).JSONName())
		}
	}
	if meant := LikelyMeant(key, names); meant != "" {
		d.warnings = append(d.warnings, fmt.Sprintf("%s is not a known field and is ignored; did you mean %s?", path.Child(key), meant))
	}
}

var wellKnown = map[protoreflect.Name]string{"Struct": "an object", "Duration": "a duration in seconds, such as 90s"}

func describe(descriptor protoreflect.FieldDescriptor) string {
	switch {
	case descriptor.IsMap():
		return "a map of " + describe(descriptor.MapValue())
	case descriptor.IsList():
		return "a list"
	case descriptor.Message() != nil:
		return cmp.Or(wellKnown[descriptor.Message().Name()], "a "+string(descriptor.Message().FullName()))
	case descriptor.Enum() != nil:
		var names []string
		for i := range descriptor.Enum().Values().Len() {
			names = append(names, string(descriptor.Enum().Values().Get(i).Name()))
		}
		return "one of " + strings.Join(names, ", ")
	case descriptor.Kind() == protoreflect.StringKind:
		return "text"
	case descriptor.Kind() == protoreflect.BoolKind:
		return "true or false"
	default:
		return "a whole number that fits " + descriptor.Kind().String()
	}
}
