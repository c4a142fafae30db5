package model

import (
	"slices"
	"sync"
)

// Cache keeps, from one decision to the next, what was worked out from a list of instance types. The zero value is
// empty, a nil one keeps nothing, and decisions may share one concurrently.
//
// A cache changes no result, because an entry is checked against the pool before it is used. That check compares
// pointers, so an InstanceType that a cache has seen must be copied and not edited.
type Cache struct {
	// positions maps the name of a type to where it was last found in the list.
	positions sync.Map
	// compiled maps the name of a pool to the solver's form of it.
	compiled sync.Map
}

// Compiled returns what was last stored for the pool, or nil.
func (c *Cache) Compiled(pool string) any {
	if c == nil {
		return nil
	}
	value, _ := c.compiled.Load(pool)
	return value
}

// SetCompiled replaces what is stored for the pool.
func (c *Cache) SetCompiled(pool string, value any) {
	if c != nil {
		c.compiled.Store(pool, value)
	}
}

// find returns the type of that name, or nil.
func (c *Cache) find(types []*InstanceType, name string) *InstanceType {
	if c != nil {
		position, _ := c.positions.Load(name)
		if i, known := position.(int); known && i < len(types) && types[i].Name == name {
			return types[i]
		}
	}
	i := slices.IndexFunc(types, func(instanceType *InstanceType) bool { return instanceType.Name == name })
	if i < 0 {
		return nil
	}
	if c != nil {
		c.positions.Store(types[i].Name, i)
	}
	return types[i]
}
