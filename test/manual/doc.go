// Package manual holds the tests that keep the README and docs/ true to the tree.
package manual
