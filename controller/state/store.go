package state

import (
	"cmp"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// store holds the objects of one kind, and optionally finds them by one field.
type store[T client.Object] struct {
	objects map[types.NamespacedName]T
	field   func(T) string
	index   map[string]map[types.NamespacedName]T
}

// anyStore is a store whatever its kind. Both methods return the object that was there, or nil.
type anyStore interface {
	put(object client.Object) client.Object
	remove(key types.NamespacedName) client.Object
}

func (s *store[T]) put(object client.Object) client.Object {
	key, typed := keyOf(object), object.(T)
	old := s.remove(key)
	if s.objects == nil {
		s.objects = map[types.NamespacedName]T{}
		s.index = map[string]map[types.NamespacedName]T{}
	}
	s.objects[key] = typed
	if s.field == nil {
		return old
	}
	if value := s.field(typed); value != "" {
		if s.index[value] == nil {
			s.index[value] = map[types.NamespacedName]T{}
		}
		s.index[value][key] = typed
	}
	return old
}

func (s *store[T]) remove(key types.NamespacedName) client.Object {
	old, ok := s.objects[key]
	if !ok {
		return nil
	}
	delete(s.objects, key)
	if s.field != nil {
		value := s.field(old)
		delete(s.index[value], key)
		if len(s.index[value]) == 0 {
			delete(s.index, value)
		}
	}
	return old
}

func (s *store[T]) named(name string) T {
	return s.objects[types.NamespacedName{Name: name}]
}

func (s *store[T]) all() []T {
	return slices.AppendSeq(make([]T, 0, len(s.objects)), maps.Values(s.objects))
}

func (s *store[T]) with(value string) []T {
	return slices.SortedFunc(maps.Values(s.index[value]), byName[T])
}

func first[T any](objects []*T) *T {
	if len(objects) == 0 {
		return nil
	}
	return objects[0]
}

func keyOf(object metav1.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}
}

func byName[T metav1.Object](a, b T) int {
	return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
}

func sorted[T metav1.Object](objects []T) []T {
	return slices.SortedFunc(slices.Values(objects), byName[T])
}
