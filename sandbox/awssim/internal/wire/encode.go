package wire

import (
	"bytes"
	"encoding/xml"
	"fmt"
	"reflect"
	"strconv"
	"time"
)

// EncodeXML writes the members of output, which is nil or points to a struct, with no enclosing element.
func EncodeXML(dialect Dialect, to *bytes.Buffer, output any) {
	if output != nil {
		dialect.encode(to, reflect.ValueOf(output), "")
	}
}

func (d Dialect) encode(to *bytes.Buffer, v reflect.Value, item string) {
	v = reflect.Indirect(v)
	switch {
	case v.Type() == timeType:
		to.WriteString(v.Interface().(time.Time).UTC().Format("2006-01-02T15:04:05.000Z"))
	case v.Kind() == reflect.Struct:
		for _, f := range fieldsOf(v.Type()) {
			switch member := v.Field(f.index); {
			case absent(member):
			case d == EC2:
				d.element(to, f.ec2Response, member, f.ec2Item)
			default:
				d.element(to, f.name, member, "member")
			}
		}
	case v.Kind() == reflect.Slice:
		for i := range v.Len() {
			d.element(to, item, v.Index(i), item)
		}
	case v.Kind() == reflect.String:
		_ = xml.EscapeText(to, []byte(v.String())) // A buffer's writes cannot fail.
	case v.CanInt():
		to.Write(strconv.AppendInt(to.AvailableBuffer(), v.Int(), 10))
	default:
		fmt.Fprint(to, v.Interface())
	}
}

func (d Dialect) element(to *bytes.Buffer, name string, v reflect.Value, item string) {
	to.WriteString("<" + name + ">")
	d.encode(to, v, item)
	to.WriteString("</" + name + ">")
}

// JSONValue turns output into what encoding/json writes as AWS does: no nulls, times as seconds since the epoch,
// and, for the REST services, member names in camel case.
func JSONValue(output any, camel bool) any {
	if output == nil {
		return struct{}{}
	}
	return jsonValue(reflect.ValueOf(output), camel)
}

func jsonValue(v reflect.Value, camel bool) any {
	v = reflect.Indirect(v)
	switch {
	case v.Type() == timeType:
		return float64(v.Interface().(time.Time).UnixMilli()) / 1000
	case v.Kind() == reflect.Struct:
		object := map[string]any{}
		for _, f := range fieldsOf(v.Type()) {
			switch member := v.Field(f.index); {
			case absent(member):
			case camel:
				object[f.camel] = jsonValue(member, camel)
			default:
				object[f.name] = jsonValue(member, camel)
			}
		}
		return object
	case v.Kind() == reflect.Slice && v.Type().Elem().Kind() != reflect.Uint8:
		list := make([]any, v.Len())
		for i := range list {
			list[i] = jsonValue(v.Index(i), camel)
		}
		return list
	}
	return v.Interface()
}

// Convert copies the members that two SDK structs share by name, at any depth. EC2 has a request and a response
// twin of most of its structs.
func Convert[To any](from any) *To {
	to := new(To)
	convert(reflect.ValueOf(from), reflect.ValueOf(to).Elem())
	return to
}

func convert(from, to reflect.Value) {
	if absent(from) {
		return
	}
	from = reflect.Indirect(from)
	if to.Kind() == reflect.Pointer {
		to.Set(reflect.New(to.Type().Elem()))
		to = to.Elem()
	}
	switch {
	case from.Kind() != to.Kind():
	case from.Kind() == reflect.Struct && from.Type() != timeType:
		for _, f := range fieldsOf(from.Type()) {
			if member := from.Field(f.index); !absent(member) {
				if twin := to.FieldByName(f.name); twin.IsValid() {
					convert(member, twin)
				}
			}
		}
	case from.Kind() == reflect.Slice:
		to.Set(reflect.MakeSlice(to.Type(), from.Len(), from.Len()))
		for i := range from.Len() {
			convert(from.Index(i), to.Index(i))
		}
	case from.CanConvert(to.Type()):
		to.Set(from.Convert(to.Type()))
	}
}

// Overlay returns base with those of its members replaced that top has too.
func Overlay[T any](base T, top any) T {
	convert(reflect.ValueOf(top), reflect.ValueOf(&base).Elem())
	return base
}
