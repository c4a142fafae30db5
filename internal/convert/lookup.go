package convert

import (
	"path/filepath"
	"strings"

	v1 "joiner.dev/joiner/internal/api/v1"
)

func classNameOf(o *object) string { return o.nodeSpec().Get("nodeClassRef", "name").Text() }

// nearest returns the objects that a name refers to. A repository for several clusters has many of one name, so those
// in the same file come first, and then those whose folder shares the most with the referrer's.
func (c *conversion) nearest(from *object, kind, name string) []*object {
	if name == "" {
		return nil // A missing reference does not name an object that lacks a name.
	}
	var found []*object
	best := -1
	for _, candidate := range c.named[[2]string{kind, name}] {
		here, there := strings.Split(filepath.ToSlash(from.file), "/"), strings.Split(filepath.ToSlash(candidate.file), "/")
		shared := 0
		for shared < min(len(here), len(there)) && here[shared] == there[shared] {
			shared++
		}
		score := 2 * shared
		if len(here) == shared+1 && len(there) == shared+1 {
			score++
		}
		if score > best {
			found, best = nil, score
		}
		if score == best {
			found = append(found, candidate)
		}
	}
	return found
}

func (c *conversion) classesOf(o *object) []*object {
	if reference := o.nodeSpec().Get("nodeClassRef"); reference.Get("kind") != nil && reference.Get("kind").Text() != kindClass {
		return nil
	}
	return c.nearest(o, kindClass, classNameOf(o))
}

// poolOf returns the pool that a claim belongs to, or nil.
func (c *conversion) poolOf(claim *object) *object {
	if pools := c.nearest(claim, kindPool, claim.node.Get("metadata", "labels", v1.LabelNodePool).Text()); len(pools) == 1 {
		return pools[0]
	}
	return nil
}
