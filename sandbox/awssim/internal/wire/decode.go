// Package wire moves the AWS SDK's own input and output structs across the wire from the server's side.
//
// The SDK's field names are the wire names in every protocol but EC2's, whose exceptions are in a generated table.
package wire

import (
	"fmt"
	"net/url"
	"reflect"
	"strconv"
	"strings"
	"time"
)

//go:generate go run ./gen ../.. ec2_names.go

// Dialect is one of the two protocols that send a form and answer in XML.
type Dialect int

// The dialects.
const (
	Query Dialect = iota // IAM and STS
	EC2
)

var timeType = reflect.TypeFor[time.Time]()

// node is one level of a form's dotted keys.
type node struct {
	value    string
	children map[string]*node
}

func (n *node) child(name string) *node {
	if n.children[name] == nil {
		if n.children == nil {
			n.children = map[string]*node{}
		}
		n.children[name] = &node{}
	}
	return n.children[name]
}

// DecodeForm fills the struct that target points to.
func DecodeForm(dialect Dialect, form url.Values, target any) error {
	root := &node{}
	for key, values := range form {
		at := root
		for part := range strings.SplitSeq(key, ".") {
			at = at.child(part)
		}
		at.value = values[0]
	}
	return dialect.decode(root, reflect.ValueOf(target).Elem())
}

func (d Dialect) decode(from *node, to reflect.Value) error {
	switch {
	case to.Kind() == reflect.Pointer:
		to.Set(reflect.New(to.Type().Elem()))
		return d.decode(from, to.Elem())
	case to.Kind() == reflect.Struct && to.Type() != timeType:
		for _, f := range fieldsOf(to.Type()) {
			name := f.name
			if d == EC2 {
				name = f.ec2Request
			}
			if child := from.children[name]; child != nil {
				if err := d.decode(child, to.Field(f.index)); err != nil {
					return fmt.Errorf("%s: %w", name, err)
				}
			}
		}
		return nil
	case to.Kind() == reflect.Slice:
		if d == Query {
			from = from.child("member")
		}
		to.Set(reflect.MakeSlice(to.Type(), len(from.children), len(from.children)))
		for i := range to.Len() {
			if err := d.decode(from.child(strconv.Itoa(i+1)), to.Index(i)); err != nil {
				return err
			}
		}
		return nil
	}
	return setScalar(to, from.value)
}

// DecodeParameters fills the fields of a REST request that travel in its path and query string.
func DecodeParameters(parameters url.Values, target any) error {
	to := reflect.ValueOf(target).Elem()
	for _, f := range fieldsOf(to.Type()) {
		for _, text := range parameters[f.camel] {
			member := to.Field(f.index)
			switch member.Kind() {
			case reflect.Slice:
				member.Grow(1)
				member.SetLen(member.Len() + 1)
				member = member.Index(member.Len() - 1)
			case reflect.Pointer:
				member.Set(reflect.New(member.Type().Elem()))
				member = member.Elem()
			}
			if err := setScalar(member, text); err != nil {
				return fmt.Errorf("%s: %w", f.camel, err)
			}
		}
	}
	return nil
}

func setScalar(to reflect.Value, text string) error {
	var value any
	var err error
	switch {
	case to.Kind() == reflect.String:
		value = text
	case to.Kind() == reflect.Bool:
		value, err = strconv.ParseBool(text)
	case to.CanInt():
		value, err = strconv.ParseInt(text, 10, to.Type().Bits())
	case to.CanFloat():
		value, err = strconv.ParseFloat(text, 64)
	case to.Type() == timeType:
		value, err = time.Parse(time.RFC3339, text)
	default:
		err = fmt.Errorf("a %s cannot be read from text", to.Type())
	}
	if err != nil {
		return err
	}
	to.Set(reflect.ValueOf(value).Convert(to.Type()))
	return nil
}
