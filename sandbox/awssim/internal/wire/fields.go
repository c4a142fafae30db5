package wire

import (
	"cmp"
	"reflect"
	"strings"
	"sync"
)

// field is a struct member and its names in each protocol.
type field struct {
	index                            int
	name, camel                      string
	ec2Request, ec2Response, ec2Item string
}

var fieldCache sync.Map // reflect.Type to []field

func fieldsOf(t reflect.Type) []field {
	if cached, ok := fieldCache.Load(t); ok {
		return cached.([]field)
	}
	var fields []field
	for i := range t.NumField() {
		member := t.Field(i)
		if !member.IsExported() || member.Name == "ResultMetadata" {
			continue
		}
		key := t.Name() + "." + member.Name
		camel := strings.ToLower(member.Name[:1]) + member.Name[1:]
		fields = append(fields, field{
			index:       i,
			name:        member.Name,
			camel:       camel,
			ec2Request:  cmp.Or(ec2RequestNames[key], member.Name),
			ec2Response: cmp.Or(ec2ResponseNames[key], camel),
			ec2Item:     cmp.Or(ec2ItemNames[key], "item"),
		})
	}
	fieldCache.Store(t, fields)
	return fields
}

// absent tells whether a member is left off the wire: nil, or an enumeration that is not set.
func absent(v reflect.Value) bool {
	switch v.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map, reflect.Interface, reflect.String:
		return v.IsZero()
	}
	return false
}
